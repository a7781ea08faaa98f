# Added to environment.yml for the Python package, the legalizer, the tests and the linters.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python 3.12.*
  - pip
  - numpy >=2
  - ml_dtypes
  - dlpack >=1.3
  - nanobind
  - scikit-build-core
  - gtest
  - pytest
  - clang-tools 22.*
  - clang 22.*
  - llvmdev 22.*
  - lld 22.*
  - lit
  - spirv-tools
  - ocl-icd
  - ocl-icd-system
  - intel-opencl-rt
  - clblast
  - cuda-cudart-dev
  - cuda-nvrtc-dev
  - libcublas-dev
  - ruff
  - mypy
  - mpmath
