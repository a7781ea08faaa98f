# The runtime's C++ tests. tests/python checks its results against NumPy and ONNX.
file(GLOB_RECURSE graph_tests CONFIGURE_DEPENDS graph/*.cpp)
add_executable(runtime_test ${graph_tests}
  backends/scratch_test.cpp base/limits_test.cpp core/arena_test.cpp core/backend_test.cpp
  core/tensor_test.cpp io/proto_file_test.cpp ops/array_test.cpp session/session_test.cpp
  session/threads_test.cpp)
target_include_directories(runtime_test PRIVATE .)
# Each is a few lines, so they share one reading of their headers.
set_target_properties(runtime_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(${graph_tests} PROPERTIES UNITY_GROUP graph)
target_compile_definitions(runtime_test PRIVATE ANYBF16_MODELS="${CMAKE_CURRENT_SOURCE_DIR}/models")
gtest_discover_tests(runtime_test DISCOVERY_MODE PRE_TEST)

add_library(works OBJECT backends/works.cpp)
target_link_libraries(works PUBLIC anybf16_internals)
target_compile_options(works PRIVATE -O1)

add_executable(digests backends/digests.cpp)
target_link_libraries(digests PRIVATE works)

add_executable(device_test backends/aspects_test.cpp backends/limits_test.cpp backends/primitives_test.cpp)
target_link_libraries(device_test PRIVATE works)

foreach(test runtime_test device_test)
  target_link_libraries(${test} PRIVATE anybf16_internals GTest::gtest_main)
  target_compile_options(${test} PRIVATE -O1)
endforeach()

# add_device_test(<name> <filter> <VARIABLE=value>...)
function(add_device_test name filter)
  add_test(NAME ${name} COMMAND device_test --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "ANYBF16_CACHE_DIR=${PROJECT_BINARY_DIR}/kernels;${ARGN}")
endfunction()

add_library(frugal_layer MODULE backends/frugal_layer.cpp)
target_include_directories(frugal_layer SYSTEM PRIVATE "${OPENCL_INCLUDE_DIR}")
target_link_libraries(frugal_layer PRIVATE anybf16_own_libstdcxx)

# The two OpenCL runtimes cannot share a process. They stand in for GPUs, and so get those kernels,
# which take them five times as long to compile.
set(intel "OCL_ICD_VENDORS=${PROJECT_SOURCE_DIR}/.conda/etc/OpenCL/vendors/intel-ocl-cpu.icd")
set(pocl "OCL_ICD_VENDORS=${PROJECT_SOURCE_DIR}/.conda-pocl/etc/OpenCL/vendors")
set(as_gpu ANYBF16_OPENCL_AS_GPU=1)
add_device_test(devices_intel -Nvrtc*:SmallDevice.* ${intel} ${as_gpu})
add_device_test(devices_pocl Aspects.*:EveryDevice.*float* ${pocl} ${as_gpu})
add_device_test(devices_sized_for_a_cpu EveryDevice.*float* ${intel})
add_device_test(devices_flushing_without_f64 Aspects.*:EveryDevice.*/bfloat16 ${intel}
  "ANYBF16_OPENCL_OPTIONS=-cl-denorms-are-zero -DANYBF16_NO_F64")
add_device_test(devices_small SmallDevice.* ${intel} "OPENCL_LAYERS=$<TARGET_FILE:frugal_layer>")

if(ANYBF16_CUDA)
  # `make test-nvrtc` takes all architectures, and installs the NVRTC 12 that the old ones need.
  target_sources(device_test PRIVATE backends/cuda_test.cpp)
  foreach(sm 52 90)
    add_device_test(cuda_compiles_for_sm_${sm} Nvrtc.*/sm_${sm}
      "LD_LIBRARY_PATH=${PROJECT_SOURCE_DIR}/.conda-nvrtc/nvidia/cuda_nvrtc/lib")
  endforeach()
  find_program(NVDISASM nvdisasm REQUIRED)
  set_source_files_properties(backends/cuda_test.cpp PROPERTIES COMPILE_DEFINITIONS "NVDISASM=\"${NVDISASM}\"")
  add_device_test(cuda_machine_code NvrtcMachineCode.*)

  add_subdirectory(cuda_stand_in)
  set(stand_in "LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/cuda_stand_in" OCL_ICD_VENDORS=/nonexistent)
  add_device_test(cuda_stand_in_sm_61 Aspects.*:EveryDevice.*:LongWork.* ${stand_in} CUDA_STAND_IN=sm_61)
  add_device_test(cuda_stand_in_sm_90 Aspects.*:EveryDevice.* ${stand_in} CUDA_STAND_IN=sm_90)
endif()
