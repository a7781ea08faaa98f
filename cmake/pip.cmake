# pip builds with the compiler and libraries of the conda environment that its Python belongs to,
# whether or not that environment is active.
cmake_path(SET executable NORMALIZE "${Python_EXECUTABLE}")
execute_process(COMMAND "${executable}" -c "import sys; print(sys.base_prefix)"
  OUTPUT_VARIABLE prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
if(EXISTS "${prefix}/conda-meta" AND EXISTS "${prefix}/bin/g++")
  list(APPEND CMAKE_PREFIX_PATH "${prefix}")
  set(CMAKE_CXX_COMPILER "${prefix}/bin/g++" CACHE FILEPATH "")
  find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache HINTS "${prefix}/bin")
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    unset(CMAKE_CXX_COMPILER_LAUNCHER CACHE)
  endif()
  file(GLOB cuda_headers "${prefix}/targets/*/include/cublasLt.h")
  if(cuda_headers)
    set(ANYBF16_CUDA ON CACHE BOOL "")
  endif()
endif()
