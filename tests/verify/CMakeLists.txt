add_executable(verify_tests planted_faults_test.cpp reference_test.cpp)
# The full run's shortcuts are tested a row at a time, through the checker's private headers.
target_include_directories(verify_tests PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(verify_tests PRIVATE anybf16_verify GTest::gtest_main)
gtest_discover_tests(verify_tests DISCOVERY_MODE PRE_TEST)
