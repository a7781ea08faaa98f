# The whole test suite and the benchmark on a device. These compile hundreds of kernels, which takes
# too long for CI.
DEVICE ?= cuda:0
ON_INTEL := OCL_ICD_VENDORS=$(ENV)/etc/OpenCL/vendors/intel-ocl-cpu.icd DEVICE=opencl:0
ON_POCL := OCL_ICD_VENDORS=$(CURDIR)/.conda-pocl/etc/OpenCL/vendors DEVICE=opencl:0
DEVICE_TESTS := $(addprefix tests/python/test_,$(addsuffix .py,\
  models onnx_nodes products arrays graphs numeric_faults loading language_operators generate))

.PHONY: test-device test-opencl

test-device: build ## Test and time DEVICE, such as cuda:0 or opencl:1
	build/release/tests/device_test --gtest_brief=1 --gtest_filter='EveryDevice.*:Aspects.*'
	ANYBF16_TEST_DEVICE=$(DEVICE) python -m pytest $(DEVICE_TESTS)
	anybf16 verify --device $(DEVICE)
	ANYBF16_EMULATE=1 anybf16 verify --device $(DEVICE)
	cmake --build --preset dev --target benchmarks
	build/release/benchmarks/benchmark_device $(DEVICE)

# Sized for a GPU, the kernels also take a native conversion where there is one.
test-opencl: build $(TEST_PREREQUISITES) ## The same on both OpenCL runtimes for CPUs, in every setting
	for runtime in "$(ON_INTEL)" "$(ON_POCL)"; do for as_gpu in 0 1; do \
	  env $$runtime ANYBF16_OPENCL_AS_GPU=$$as_gpu $(MAKE) -o build test-device && \
	  env $$runtime ANYBF16_OPENCL_AS_GPU=$$as_gpu ANYBF16_OPENCL_OPTIONS=-cl-denorms-are-zero \
	    anybf16 verify --device opencl:0 || exit 1; \
	done; done
