# What building and running the command-line tool needs. environment-dev.yml adds the rest.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx >=16
  - cmake >=4.4
  - ninja
  - ccache >=4.12
  - cli11
  - dlpack >=1.3
  - fmt
  - libhwy 1.4.*
  - libonnx 1.22.*
  - miniz
  - mpfr
  - nlohmann_json
  - opencl-headers
