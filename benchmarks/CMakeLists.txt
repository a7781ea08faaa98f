# The C++ benchmarks, which only the target `benchmarks` builds.
find_package(Eigen3 REQUIRED)
find_package(OpenCL REQUIRED)
find_library(CLBLAST_LIBRARY clblast REQUIRED)

add_custom_target(benchmarks)
foreach(name calls device limits)
  add_executable(benchmark_${name} EXCLUDE_FROM_ALL ${name}.cpp)
  add_dependencies(benchmarks benchmark_${name})
endforeach()

# Eigen has no dispatch at run time, so it is compiled for this CPU, as its users would.
target_link_libraries(benchmark_calls PRIVATE anybf16_front_end Eigen3::Eigen)
target_compile_options(benchmark_calls PRIVATE -march=native -ffp-contract=fast)
target_link_libraries(benchmark_limits PRIVATE anybf16_front_end)
target_compile_options(benchmark_limits PRIVATE -march=native -ffp-contract=fast)
target_link_libraries(benchmark_device PRIVATE anybf16_internals OpenCL::OpenCL "${CLBLAST_LIBRARY}")
