add_library(lanes_extended_types_test OBJECT extended_types_test.cpp)
target_link_libraries(lanes_extended_types_test PUBLIC anybf16_headers GTest::gtest)
set_target_properties(lanes_extended_types_test PROPERTIES CXX_EXTENSIONS ON)

add_executable(lanes_tests accuracy_test.cpp bfloat16_test.cpp division_test.cpp text_test.cpp)
target_link_libraries(lanes_tests PRIVATE lanes_extended_types_test GTest::gtest_main)
gtest_discover_tests(lanes_tests DISCOVERY_MODE PRE_TEST)

# Test devices: see devices/serve.hpp. make/portability.mk builds those that need other compilers.
set(devices "${CMAKE_CURRENT_SOURCE_DIR}/devices")

# As a user would build the headers: free to fuse any product with a sum.
add_executable(lanes_contracting_device devices/header_device.cpp)
target_link_libraries(lanes_contracting_device PRIVATE anybf16_headers)
target_compile_options(lanes_contracting_device PRIVATE -march=native -ffp-contract=fast)

add_executable(lanes_flushing_device devices/header_device.cpp)
target_link_libraries(lanes_flushing_device PRIVATE anybf16_headers)
target_compile_definitions(lanes_flushing_device PRIVATE
  ANYBF16_FLUSHES_DENORMALS=1 ANYBF16_DIVIDES_INEXACTLY=1)

# The public headers need no more than this.
set_target_properties(lanes_tests lanes_contracting_device lanes_flushing_device PROPERTIES CXX_STANDARD 20)

add_executable(lanes_highway_device devices/highway_device.cpp)
target_include_directories(lanes_highway_device PRIVATE "${devices}" "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(lanes_highway_device PRIVATE anybf16_headers anybf16_highway)

set(commands $<TARGET_FILE:lanes_contracting_device> $<TARGET_FILE:lanes_flushing_device>)
foreach(target AVX3 AVX2 NEON_WITHOUT_AES EMU128)
  list(APPEND commands "$<TARGET_FILE:lanes_highway_device> ${target}")
endforeach()

find_package(OpenCL)
if(OpenCL_FOUND)
  add_executable(lanes_opencl_device devices/opencl_device.cpp)
  target_link_libraries(lanes_opencl_device PRIVATE anybf16_headers OpenCL::OpenCL)
  target_compile_definitions(lanes_opencl_device PRIVATE
    "ANYBF16_OPENCL_INCLUDES=\"-I ${PROJECT_SOURCE_DIR}/include -I ${devices}\"")
  list(APPEND commands "$<TARGET_FILE:lanes_opencl_device> -cl-denorms-are-zero")
endif()

add_executable(lanes_conformance conformance_test.cpp)
target_link_libraries(lanes_conformance PRIVATE anybf16_verify GTest::gtest)
add_test(NAME lanes_conformance COMMAND lanes_conformance ${commands})

find_program(NVCC nvcc)
if(NVCC)
  # nvcc refuses a host compiler newer than itself, so it gets the system's and not conda's.
  find_program(NVCC_HOST_COMPILER g++ HINTS /usr/bin NO_CMAKE_PATH NO_CMAKE_ENVIRONMENT_PATH)
  foreach(architecture sm_75 sm_90)
    add_test(NAME lanes_compile_for_${architecture}
      COMMAND "${NVCC}" -ccbin "${NVCC_HOST_COMPILER}" -std=c++20 -arch=${architecture}
              -Werror all-warnings -I "${PROJECT_SOURCE_DIR}/include"
              -c "${devices}/cuda_kernel.cu" -o cuda_kernel_${architecture}.o)
  endforeach()
endif()

find_program(PYTHON python)
find_program(CLANG_FORMAT clang-format)
if(PYTHON AND CLANG_FORMAT)
  add_test(NAME lanes_coefficients_match_their_generator
    COMMAND sh -c "'${PYTHON}' tools/generate_coefficients.py | '${CLANG_FORMAT}' | diff - include/anybf16/lanes/coefficients.h"
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
endif()
