# Stand-ins for CUDA's driver, NVRTC and cuBLASLt, which docs/devices.md describes. They are never
# installed.

# A binary in a cache may come from another version of the stand-in.
set(fingerprint "")
foreach(file kernel.hpp nvrtc.cpp prelude.hpp)
  file(READ ${file} text)
  string(MD5 fingerprint "${fingerprint}${text}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
endforeach()

add_compile_options(-O1)
include_directories(SYSTEM "${CUDA_INCLUDE_DIR}")
link_libraries(anybf16_own_libstdcxx fmt::fmt-header-only)

add_library(stand_in_cuda SHARED
  accesses.cpp card.cpp driver.cpp grid.cpp image.cpp instructions.cpp launches.cpp settings.cpp)
set_target_properties(stand_in_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
target_link_libraries(stand_in_cuda PRIVATE ${CMAKE_DL_LIBS})
# The fortified longjmp refuses to change stacks.
set_source_files_properties(grid.cpp PROPERTIES COMPILE_OPTIONS -U_FORTIFY_SOURCE)
set_source_files_properties(accesses.cpp PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(image.cpp PROPERTIES COMPILE_DEFINITIONS FINGERPRINT="${fingerprint}")

add_library(stand_in_nvrtc OBJECT nvrtc.cpp)
target_compile_definitions(stand_in_nvrtc PRIVATE
  HOST_COMPILER="${CMAKE_CXX_COMPILER}" PRELUDE="${CMAKE_CURRENT_SOURCE_DIR}/prelude.hpp")
add_library(stand_in_cublasLt OBJECT cublas_lt.cpp)

foreach(major 12 13)
  foreach(name nvrtc cublasLt)
    add_library(stand_in_${name}_${major} SHARED release.cpp)
    target_compile_definitions(stand_in_${name}_${major} PRIVATE MAJOR=${major})
    target_link_libraries(stand_in_${name}_${major} PRIVATE stand_in_${name} stand_in_cuda)
    # Both releases may be loaded, and each must call its own functions.
    target_link_options(stand_in_${name}_${major} PRIVATE LINKER:-Bsymbolic)
    set_target_properties(stand_in_${name}_${major} PROPERTIES
      OUTPUT_NAME ${name} SUFFIX .so.${major})
  endforeach()
endforeach()
