# The runtime's C++ tests. tests/python checks its results against NumPy and ONNX.
add_executable(runtime_test
  core/backend_test.cpp core/tensor_test.cpp graph/passes_test.cpp onnx/session_test.cpp
  ops/array_test.cpp)
target_link_libraries(runtime_test PRIVATE anybf16_internals GTest::gtest_main)
target_compile_definitions(runtime_test PRIVATE ANYBF16_MODELS="${CMAKE_CURRENT_SOURCE_DIR}/models")
target_compile_options(runtime_test PRIVATE -O1)
gtest_discover_tests(runtime_test DISCOVERY_MODE PRE_TEST)

add_executable(benchmark_calls "${PROJECT_SOURCE_DIR}/benchmarks/calls.cpp")
target_link_libraries(benchmark_calls PRIVATE anybf16 fmt::fmt)
