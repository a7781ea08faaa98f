# The long runs on devices. These compile hundreds of kernels, which takes too long for CI.
DEVICE ?= cuda:0
CARDS ?= sm_61 sm_90
DEVICE_TEST := build/release/tests/device_test --gtest_brief=1
DEVICE_TESTS := $(addprefix tests/python/,ops graph session/test_models.py generate/test_generate.py generate/test_checkpoint_files.py \
  generate/test_scheduler.py backends/test_matrix_units.py backends/test_steps.py \
  $(patsubst %,frontends/test_%.py,onnx_nodes numeric_faults loading language_operators random_operators))
RUN_LLAMA := anybf16 run tests/models/llama/model.onnx --inputs tests/models/llama/test_data_set_1

ON_INTEL := OCL_ICD_VENDORS=$(ENV)/etc/OpenCL/vendors/intel-ocl-cpu.icd DEVICE=opencl:0
ON_POCL := OCL_ICD_VENDORS=$(CURDIR)/.conda-pocl/etc/OpenCL/vendors DEVICE=opencl:0
ON_STAND_IN := LD_LIBRARY_PATH=$(CURDIR)/build/release/tests/cuda_stand_in OCL_ICD_VENDORS=/nonexistent

# What `anybf16[cuda]` installs. It cannot share an environment with NVRTC 13.
NVRTC_12 := $(CURDIR)/.conda-nvrtc
TEST_PREREQUISITES += $(NVRTC_12)/.installed

# From Debian's packages.
OCLGRIND := /usr/lib/oclgrind/liboclgrind-rt-icd.so
RUSTICL := /etc/OpenCL/vendors/rusticl.icd
APT_INSTALL := $(if $(filter 0,$(shell id -u)),,sudo) apt-get install --yes --no-install-recommends

.PHONY: device-suite test-device test-opencl test-stand-in test-nvrtc test-oclgrind test-rusticl run-on-rusticl

device-suite: build
	$(DEVICE_TEST) --gtest_filter='EveryDevice.*:Aspects.*:LongWork.*'
	anybf16 devices --check $(DEVICE)
	ANYBF16_TEST_DEVICE=$(DEVICE) python -m pytest $(DEVICE_TESTS)
	anybf16 verify --device $(DEVICE)
	ANYBF16_EMULATE=1 anybf16 verify --device $(DEVICE)

test-device: device-suite ## Test and time DEVICE, such as cuda:0 or opencl:1
	cmake --build --preset dev --target benchmarks
	build/release/benchmarks/benchmark_device $(DEVICE)

# Sized for a GPU, the kernels also take a native conversion where there is one.
test-opencl: build $(CURDIR)/.conda-pocl/.installed ## The same on both OpenCL runtimes for CPUs, in every setting
	for runtime in "$(ON_INTEL)" "$(ON_POCL)"; do for as_gpu in 1 0; do \
	  env $$runtime ANYBF16_OPENCL_AS_GPU=$$as_gpu $(MAKE) -o build test-device && \
	  env $$runtime ANYBF16_OPENCL_AS_GPU=$$as_gpu ANYBF16_OPENCL_OPTIONS=-cl-denorms-are-zero \
	    anybf16 verify --device opencl:0 || exit 1; \
	done; done

test-stand-in: build ## Test the CUDA stand-in as each of CARDS
	for card in $(CARDS); do \
	  $(ON_STAND_IN) CUDA_STAND_IN=$$card ANYBF16_CACHE_DIR=$(CURDIR)/build/release/kernels \
	    $(MAKE) -o build device-suite DEVICE=cuda:0 || exit 1; \
	done

$(NVRTC_12)/.installed: | .conda/.dev
	python -m pip install --quiet --root-user-action=ignore --upgrade --target $(NVRTC_12) 'nvidia-cuda-nvrtc-cu12==12.9.*'
	touch $@

test-nvrtc: build $(NVRTC_12)/.installed ## Compile every kernel for six architectures, with no spill
	LD_LIBRARY_PATH=$(NVRTC_12)/nvidia/cuda_nvrtc/lib ANYBF16_CACHE_DIR=build/release/kernels \
	  $(DEVICE_TEST) --gtest_filter='Nvrtc.*'

$(OCLGRIND):
	$(APT_INSTALL) oclgrind

$(RUSTICL):
	$(APT_INSTALL) mesa-opencl-icd

# $(call test_opencl_driver,FOLDER,VARIABLES) runs a model there and on the CPU, and compares the
# bits. FOLDER starts empty, so the device's first use runs every kernel.
define test_opencl_driver
	rm -rf $(1) && mkdir $(1)
	$(2) ANYBF16_OPENCL_AS_GPU=1 ANYBF16_CACHE_DIR=$(1) $(RUN_LLAMA) --output $(1)/device --device opencl:0
	$(RUN_LLAMA) --output $(1)/cpu
	diff --recursive $(1)/cpu $(1)/device
endef

# Oclgrind only logs what it finds, and cannot interpret all that its own optimiser makes.
test-oclgrind: build $(OCLGRIND) ## Look for races and bad accesses in the kernels and in a model
	$(call test_opencl_driver,build/oclgrind,OCL_ICD_VENDORS=$(OCLGRIND) OCLGRIND_DATA_RACES=1 \
	  OCLGRIND_CHECK_API=1 OCLGRIND_LOG=build/oclgrind/log ANYBF16_OPENCL_OPTIONS=-cl-opt-disable)
	diff /dev/null build/oclgrind/log

# A driver must give the CPU's bits, or be refused.
test-rusticl: build $(RUSTICL) ## Test the kernels and a model on Mesa's OpenCL for CPUs
	$(MAKE) -o build run-on-rusticl 2> build/rusticl.log || grep 'is refused with the driver' build/rusticl.log

run-on-rusticl: build
	$(call test_opencl_driver,build/rusticl,OCL_ICD_VENDORS=$(RUSTICL) RUSTICL_ENABLE=llvmpipe LP_CL=1)
