# Checks of the lane code and the headers that are too heavy for CI. Each builds test devices (see
# tests/lanes/devices/serve.hpp) with a compiler from an environment of its own, and has this
# machine's conformance test compare them with MPFR.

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
test-aarch64: build $(addprefix $(PORTABLE)/,$(AARCH64_DEVICES))
	@command -v qemu-aarch64 >/dev/null || { echo "test-aarch64 needs qemu-aarch64, from your system's qemu-user package"; exit 2; }
	$(CONFORMANCE) $(foreach cpu,max neoverse-n1, \
	  "qemu-aarch64 -cpu $(cpu) $(PORTABLE)/aarch64_header" \
	  "qemu-aarch64 -cpu $(cpu) $(PORTABLE)/aarch64_flushing" \
	  "qemu-aarch64 -cpu $(cpu) $(PORTABLE)/aarch64_highway NEON_WITHOUT_AES")

$(AARCH64_CXX):
	"$(CONDA)" create -y -p $(AARCH64_ENV) --override-channels -c conda-forge gxx_linux-aarch64

$(PORTABLE)/aarch64_header $(PORTABLE)/aarch64_flushing: $(DEVICES)/header_device.cpp
$(PORTABLE)/aarch64_highway: $(DEVICES)/highway_device.cpp src/backends/cpu/lanes-inl.h

$(PORTABLE)/aarch64_flushing: DEVICE_FLAGS += -DANYBF16_FLUSHES_DENORMALS=1
# Highway's headers are the same for every processor, so this machine's copy serves.
$(PORTABLE)/aarch64_highway: DEVICE_FLAGS += -ffp-contract=off -DHWY_COMPILE_ONLY_STATIC \
  -Isrc -I$(DEVICES) -idirafter $(ENV)/include

$(addprefix $(PORTABLE)/,$(AARCH64_DEVICES)): $(DEVICE_HEADERS) | build $(AARCH64_CXX) $(PORTABLE)
	$(AARCH64_CXX) -static $(DEVICE_FLAGS) $(filter %.cpp,$^) -o $@

$(PORTABLE):
	mkdir -p $@
