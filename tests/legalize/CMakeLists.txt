find_package(OpenCL REQUIRED)
set(ANYBF16_POCL_PREFIX "${PROJECT_SOURCE_DIR}/.conda-pocl" CACHE PATH
  "The environment with PoCL and the Khronos translator, which need LLVM 19, and with qemu")
cmake_path(GET ANYBF16_CLANG PARENT_PATH llvm_bin)
cmake_path(GET llvm_bin PARENT_PATH llvm_prefix)

# The tests run the tools as commands. Linking LLVM instead would clash with PoCL's own.
add_library(legalize_support STATIC support/ir_text.cpp support/opencl_program.cpp support/tools.cpp)
target_include_directories(legalize_support PUBLIC .)
target_link_libraries(legalize_support PUBLIC anybf16_headers fmt::fmt OpenCL::OpenCL ${CMAKE_DL_LIBS})
target_compile_definitions(legalize_support PUBLIC
  CL_TARGET_OPENCL_VERSION=300
  "ANYBF16_HOST_TRIPLE=\"${CMAKE_SYSTEM_PROCESSOR}-unknown-linux-gnu\""
  "ANYBF16_PLUGIN=\"$<TARGET_FILE:anybf16_legalize_plugin>\""
  "ANYBF16_TEST_SOURCES=\"${CMAKE_CURRENT_SOURCE_DIR}\"")
add_dependencies(legalize_support anybf16-legalize anybf16_legalize_plugin)

add_executable(legalize_tests
  back_end_test.cpp
  host_test.cpp
  opencl_test.cpp
  spirv_test.cpp
  support/builtins.cpp
  support/kernels.cpp
  support/moves.cpp
  support/operations.cpp
  support/random_program.cpp)
target_link_libraries(legalize_tests PRIVATE legalize_support anybf16_verify GTest::gtest_main)

add_executable(run_axpy axpy/run_axpy.cpp)
target_link_libraries(run_axpy PRIVATE legalize_support)

add_executable(legalize_benchmark EXCLUDE_FROM_ALL benchmark.cpp)
target_link_libraries(legalize_benchmark PRIVATE legalize_support)

set(with_tools "${CMAKE_COMMAND}" -E env)
foreach(folder "${ANYBF16_POCL_PREFIX}/bin" "${llvm_prefix}/libexec/llvm" "${llvm_bin}"
    "$<TARGET_FILE_DIR:anybf16-legalize>" "${CMAKE_CURRENT_BINARY_DIR}")
  list(APPEND with_tools --modify "PATH=path_list_prepend:${folder}")
endforeach()
set(on_intel ${with_tools} "OCL_ICD_VENDORS=${llvm_prefix}/etc/OpenCL/vendors/intel-ocl-cpu.icd")
set(on_pocl ${with_tools} "OCL_ICD_VENDORS=${ANYBF16_POCL_PREFIX}/etc/OpenCL/vendors"
  "POCL_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/pocl-cache")

# One process per device, so that each computes the reference once. Intel's runtime rejects
# SPV_KHR_bfloat16, and so the storage mode. It is slow to compile the built-ins, which it does
# only in the exhaustive run.
set(tests $<TARGET_FILE:legalize_tests>)
add_test(NAME legalize_host COMMAND ${with_tools} ${tests} --gtest_filter=-*Device*:Exhaustive*)
add_test(NAME legalize_pocl COMMAND ${on_pocl} ${tests} --gtest_filter=*Device*-Exhaustive*)
add_test(NAME legalize_intel
  COMMAND ${on_intel} ${tests} --gtest_filter=*Device*-Exhaustive*:*storage*:*Builtins*)
add_test(NAME legalize_lit COMMAND ${on_pocl} lit --succinct --verbose --no-progress-bar
  "-Dplugin=$<TARGET_FILE:anybf16_legalize_plugin>" "-Dscratch=${CMAKE_CURRENT_BINARY_DIR}/lit"
  "${CMAKE_CURRENT_SOURCE_DIR}/lit")

add_custom_target(legalizer-exhaustive
  COMMAND ${on_pocl} ${tests} --gtest_brief=1 --gtest_filter=Exhaustive*
  COMMAND ${on_intel} ${tests} --gtest_brief=1 --gtest_filter=Exhaustive*Device*-*storage*
  USES_TERMINAL VERBATIM)

add_custom_target(legalizer-benchmark
  COMMAND ${with_tools} $<TARGET_FILE:legalize_benchmark> pass
  COMMAND "${CMAKE_COMMAND}" -E echo "On PoCL:"
  COMMAND ${on_pocl} $<TARGET_FILE:legalize_benchmark> axpy
  COMMAND "${CMAKE_COMMAND}" -E echo "On Intel's runtime:"
  COMMAND ${on_intel} $<TARGET_FILE:legalize_benchmark> axpy
  USES_TERMINAL VERBATIM)
