# The drivers are loaded at run time, so the build needs only their headers.
find_path(OPENCL_INCLUDE_DIR CL/cl.h REQUIRED)

file(GLOB kernel_files CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/kernels/*.cl")
file(GLOB lane_files CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/include/anybf16/lanes/*.h")
set(embedded_kernels "${CMAKE_CURRENT_BINARY_DIR}/kernel_files.inc")
add_custom_command(
  OUTPUT "${embedded_kernels}"
  COMMAND "${CMAKE_COMMAND}" "-DFILES=${kernel_files}" "-DROOT=${PROJECT_SOURCE_DIR}"
    "-DOUTPUT=${embedded_kernels}" -P "${CMAKE_CURRENT_LIST_DIR}/embed.cmake"
  DEPENDS ${kernel_files} ${lane_files} core/wide_functions.h "${CMAKE_CURRENT_LIST_DIR}/embed.cmake"
  VERBATIM)

set(unused "/cuda/(compiler|driver|libraries|matrix_units)\\.cpp$")
if(ANYBF16_CUDA)
  find_path(CUDA_INCLUDE_DIR nvrtc.h PATH_SUFFIXES targets/x86_64-linux/include targets/sbsa-linux/include REQUIRED)
  set(unused "/cuda/absent\\.cpp$")
endif()

anybf16_add_layer(backends/gpu EXCEPT "${unused}" USES anybf16_core)
target_sources(anybf16_gpu PRIVATE "${embedded_kernels}")
target_include_directories(anybf16_gpu PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_include_directories(anybf16_gpu SYSTEM PRIVATE "${OPENCL_INCLUDE_DIR}")
# These run once, and optimising them further would only slow the build.
set_source_files_properties(backends/gpu/check/function_cases.cpp backends/gpu/check/primitive_cases.cpp
  PROPERTIES COMPILE_OPTIONS -O1)
if(ANYBF16_CUDA)
  set_source_files_properties(backends/gpu/cuda/compiler.cpp backends/gpu/cuda/driver.cpp backends/gpu/cuda/matrix_units.cpp
    PROPERTIES COMPILE_OPTIONS "-isystem;${CUDA_INCLUDE_DIR}")
endif()
