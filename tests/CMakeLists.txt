# The runtime's C++ tests. tests/python checks its results against NumPy and ONNX.
add_executable(runtime_test
  core/backend_test.cpp core/system_limits_test.cpp core/tensor_test.cpp graph/passes_test.cpp
  io/proto_file_test.cpp onnx/session_test.cpp onnx/threads_test.cpp ops/array_test.cpp)
target_link_libraries(runtime_test PRIVATE ONNX::onnx_proto protobuf::libprotobuf)
target_include_directories(runtime_test PRIVATE $<TARGET_PROPERTY:anybf16_io,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(runtime_test PRIVATE $<TARGET_PROPERTY:anybf16_io,INTERFACE_COMPILE_OPTIONS>)
target_compile_definitions(runtime_test PRIVATE ANYBF16_MODELS="${CMAKE_CURRENT_SOURCE_DIR}/models")
gtest_discover_tests(runtime_test DISCOVERY_MODE PRE_TEST)

add_library(works OBJECT backends/works.cpp)
target_link_libraries(works PUBLIC anybf16_internals)
target_compile_options(works PRIVATE -O1)

add_executable(digests backends/digests.cpp)
target_link_libraries(digests PRIVATE works)

add_executable(device_test backends/aspects_test.cpp backends/primitives_test.cpp)
target_link_libraries(device_test PRIVATE works)
target_include_directories(device_test PRIVATE $<TARGET_PROPERTY:anybf16_gpu,INTERFACE_INCLUDE_DIRECTORIES>)

foreach(test runtime_test device_test)
  target_link_libraries(${test} PRIVATE anybf16_internals GTest::gtest_main)
  target_compile_options(${test} PRIVATE -O1)
endforeach()

# add_device_test(<name> <filter> <VARIABLE=value>...)
function(add_device_test name filter)
  add_test(NAME ${name} COMMAND device_test --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "ANYBF16_CACHE_DIR=${PROJECT_BINARY_DIR}/kernels;${ARGN}")
endfunction()

# The two OpenCL runtimes cannot share a process.
set(intel "OCL_ICD_VENDORS=${PROJECT_SOURCE_DIR}/.conda/etc/OpenCL/vendors/intel-ocl-cpu.icd")
set(pocl "OCL_ICD_VENDORS=${PROJECT_SOURCE_DIR}/.conda-pocl/etc/OpenCL/vendors")
add_device_test(devices_intel -Nvrtc.* ${intel})
add_device_test(devices_pocl -Nvrtc.* ${pocl})
add_device_test(devices_sized_for_a_gpu EveryDevice.*float* ${intel} ANYBF16_OPENCL_AS_GPU=1)
add_device_test(devices_flushing_without_f64 Aspects.*:EveryDevice.*/bfloat16 ${intel}
  "ANYBF16_OPENCL_OPTIONS=-cl-denorms-are-zero -DANYBF16_NO_F64")
if(ANYBF16_CUDA)
  target_sources(device_test PRIVATE backends/cuda_test.cpp)
  foreach(sm 75 80 90)
    add_device_test(cuda_compiles_for_sm_${sm} Nvrtc.*/sm_${sm})
  endforeach()

  add_library(mock_cuda SHARED backends/mock_cuda.cpp)
  target_include_directories(mock_cuda SYSTEM PRIVATE "${CUDA_INCLUDE_DIR}")
  set_target_properties(mock_cuda PROPERTIES
    OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY mock CXX_VISIBILITY_PRESET default)
  add_executable(cuda_driver_test backends/cuda_driver_test.cpp)
  target_link_libraries(cuda_driver_test PRIVATE mock_cuda anybf16_internals GTest::gtest_main)
  add_test(NAME cuda_driver_calls COMMAND cuda_driver_test)
  set_tests_properties(cuda_driver_calls PROPERTIES ENVIRONMENT "ANYBF16_CACHE_DIR=${PROJECT_BINARY_DIR}/kernels")
endif()
