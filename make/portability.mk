# Checks of the lane code and the headers that are too heavy for CI. Each builds test devices (see
# tests/lanes/devices/serve.hpp) with a compiler from an environment of its own, and has this
# machine's conformance test compare them with MPFR. For AArch64, the results of the CPU's kernels are
# also compared with this machine's.

CONFORMANCE := build/release/tests/lanes/lanes_conformance
PORTABLE := build/portability
DEVICES := tests/lanes/devices
DEVICE_HEADERS := $(wildcard include/anybf16/*.h* include/anybf16/lanes/* $(DEVICES)/*.h*)
DEVICE_FLAGS := -std=c++20 -O2 -DNDEBUG -Wall -Wextra -Iinclude

SYCL_ENV := $(CURDIR)/.conda-sycl
SYCL_CXX := $(SYCL_ENV)/bin/icpx
IN_SYCL_ENV := "$(CONDA)" run -p $(SYCL_ENV)

AARCH64_ENV := $(CURDIR)/.conda-aarch64
AARCH64_CXX := $(AARCH64_ENV)/bin/aarch64-conda-linux-gnu-g++
AARCH64_DEVICES := aarch64_header aarch64_flushing aarch64_highway
QEMU := $(POCL_ENV)/bin/qemu-execve-aarch64

.PHONY: test-sycl test-aarch64

# Needs an x86-64 processor, which Intel's OpenCL runtime makes the SYCL device.
test-sycl: build $(PORTABLE)/sycl
	$(CONFORMANCE) "OCL_ICD_VENDORS=$(SYCL_ENV)/etc/OpenCL/vendors $(PORTABLE)/sycl"

$(SYCL_CXX):
	"$(CONDA)" create -y -p $(SYCL_ENV) --override-channels -c conda-forge dpcpp_linux-64 intel-opencl-rt

# icpx's default is fast math, which would undo the exact sums and products.
$(PORTABLE)/sycl: $(DEVICES)/sycl_device.cpp $(DEVICE_HEADERS) | $(SYCL_CXX) $(PORTABLE)
	$(IN_SYCL_ENV) icpx -fsycl -fp-model=precise $(DEVICE_FLAGS) -Wl,-rpath,$(SYCL_ENV)/lib $< -o $@

# `max` has Arm's bf16 instructions and `neoverse-n1` lacks them.
test-aarch64: build $(POCL_READY) $(addprefix $(PORTABLE)/,$(AARCH64_DEVICES) aarch64_digests)
	build/release/tests/digests > $(PORTABLE)/digests.txt
	$(QEMU) -cpu neoverse-n1 $(PORTABLE)/aarch64_digests | diff $(PORTABLE)/digests.txt -
	$(CONFORMANCE) $(foreach cpu,max neoverse-n1, \
	  "$(QEMU) -cpu $(cpu) $(PORTABLE)/aarch64_header" \
	  "$(QEMU) -cpu $(cpu) $(PORTABLE)/aarch64_flushing" \
	  "$(QEMU) -cpu $(cpu) $(PORTABLE)/aarch64_highway NEON_WITHOUT_AES")

$(AARCH64_CXX):
	"$(CONDA)" create -y -p $(AARCH64_ENV) --override-channels -c conda-forge gxx_linux-aarch64

$(PORTABLE)/aarch64_header $(PORTABLE)/aarch64_flushing: $(DEVICES)/header_device.cpp
$(PORTABLE)/aarch64_highway: $(DEVICES)/highway_device.cpp src/backends/cpu/simd/lanes-inl.h

$(PORTABLE)/aarch64_flushing: DEVICE_FLAGS += -DANYBF16_FLUSHES_DENORMALS=1
# Highway's headers are the same for every processor, so this machine's copy serves.
$(PORTABLE)/aarch64_highway: DEVICE_FLAGS += -ffp-contract=off -DHWY_COMPILE_ONLY_STATIC \
  -Isrc -I$(DEVICES) -idirafter $(ENV)/include

$(addprefix $(PORTABLE)/,$(AARCH64_DEVICES)): $(DEVICE_HEADERS) | build $(AARCH64_CXX) $(PORTABLE)
	$(AARCH64_CXX) -static $(DEVICE_FLAGS) $(filter %.cpp,$^) -o $@

# The array functions and the CPU's kernels. They need no library that is not all headers.
AARCH64_OBJECTS := $(patsubst %.cpp,$(PORTABLE)/%.o,$(shell find src/base src/core src/backends/cpu src/ops -name '*.cpp' ! -name checkup.cpp) \
  $(addprefix tests/backends/,cpu_alone.cpp digests.cpp works.cpp))
-include $(AARCH64_OBJECTS:.o=.d)

$(PORTABLE)/%.o: %.cpp | $(AARCH64_CXX)
	mkdir -p $(@D)
	$(AARCH64_CXX) $(DEVICE_FLAGS) -std=c++23 -MMD -MP -ffp-contract=off -DFMT_HEADER_ONLY -DHWY_COMPILE_ONLY_STATIC \
	  -Isrc -idirafter $(ENV)/include -c $< -o $@

$(PORTABLE)/aarch64_digests: $(AARCH64_OBJECTS)
	$(AARCH64_CXX) -static $^ -o $@

$(PORTABLE):
	mkdir -p $@
