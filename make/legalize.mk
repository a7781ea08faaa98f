# What the legalizer's tests need beyond the main environment, and its runs outside CI.

# PoCL and the Khronos translator are built on LLVM 19, which cannot share an environment with 22.
POCL_ENV := $(CURDIR)/.conda-pocl
POCL_READY := $(POCL_ENV)/.installed
TEST_PREREQUISITES += $(POCL_READY)

$(POCL_READY): make/legalize.mk
	$(CONDA) $(if $(wildcard $(POCL_ENV)/conda-meta),install,create) -y -p $(POCL_ENV) \
	  --override-channels -c conda-forge 'pocl-cpu 7.1.*' llvm-spirv-19 llvm-tools-19 qemu-execve-aarch64
	touch $@

.PHONY: legalizer-exhaustive legalizer-benchmark
legalizer-exhaustive legalizer-benchmark: build $(POCL_READY)
	$(ENV)/bin/cmake --build --preset dev --target $@
