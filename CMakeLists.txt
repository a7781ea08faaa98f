cmake_minimum_required(VERSION 4.4)
if(SKBUILD)
  include(cmake/pip.cmake)
endif()
project(anybf16 VERSION 0.1.0 LANGUAGES CXX)

option(ANYBF16_RUNTIME "Build the runtime library and the anybf16 tool" ON)
option(ANYBF16_CUDA "Build the CUDA back end, which needs the headers of CUDA, NVRTC and cuBLASLt" OFF)
option(ANYBF16_PYTHON "Build the Python package" OFF)
option(ANYBF16_LEGALIZER "Build the LLVM pass and anybf16-legalize" OFF)
option(ANYBF16_FUZZERS "Build the libFuzzer targets, which needs Clang" OFF)
option(ANYBF16_TESTS "Build the C++ tests" OFF)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "anybf16 needs GCC 16 or later, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")
set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Where libraries are installed")
set(CMAKE_INSTALL_MESSAGE LAZY)
include(GNUInstallDirs)
include(cmake/layers.cmake)
include(cmake/package.cmake)

# A fused a * b + c rounds differently, so every FMA is written out.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-semantic-interposition -Wall -Wextra)

add_library(anybf16_headers INTERFACE)
target_include_directories(anybf16_headers INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
# Users also compile the public headers with nvcc, which stops at C++20.
target_compile_features(anybf16_headers INTERFACE cxx_std_20)
install(DIRECTORY include/anybf16 TYPE INCLUDE COMPONENT bfloat16)
anybf16_install_component(bfloat16 anybf16_headers)

# Our compiler is newer than most systems' C++ library, and a process can load only one of those. So
# what we need of it is linked in, and hidden.
add_library(anybf16_own_libstdcxx INTERFACE)
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  target_link_options(anybf16_own_libstdcxx INTERFACE -static-libstdc++ LINKER:--exclude-libs,libstdc++.a)
endif()

find_package(fmt REQUIRED)
find_package(hwy 1.4 REQUIRED)
find_package(Threads REQUIRED)

add_library(anybf16_highway INTERFACE)
target_link_libraries(anybf16_highway INTERFACE hwy::hwy)
target_compile_definitions(anybf16_highway INTERFACE
  "HWY_DISABLED_TARGETS=~(HWY_AVX3|HWY_AVX2|HWY_NEON_WITHOUT_AES|HWY_EMU128)")

if(ANYBF16_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
endif()

add_subdirectory(src/verify)
if(ANYBF16_RUNTIME)
  add_subdirectory(src)
endif()
if(ANYBF16_RUNTIME AND ANYBF16_PYTHON)
  add_subdirectory(python)
endif()
if(ANYBF16_LEGALIZER)
  add_subdirectory(src/legalize)
endif()

if(ANYBF16_FUZZERS)
  add_subdirectory(tests/fuzz)
endif()
if(ANYBF16_TESTS)
  add_subdirectory(tests/verify)
  add_subdirectory(tests/lanes)
  if(ANYBF16_RUNTIME)
    add_subdirectory(tests)
    add_subdirectory(benchmarks)
  endif()
  if(ANYBF16_LEGALIZER)
    add_subdirectory(tests/legalize)
  endif()
endif()
