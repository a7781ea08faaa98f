enable_language(C)  # LLVM's package runs C compile checks.
find_package(LLVM 22.1 REQUIRED CONFIG GLOBAL)
find_package(CLI11 REQUIRED)
find_package(SPIRV-Tools REQUIRED)
# The bitcode must come from the same LLVM that will read it.
find_program(ANYBF16_CLANG clang PATHS "${LLVM_TOOLS_BINARY_DIR}" NO_DEFAULT_PATH REQUIRED)

set(bitcode_flags
  --target=spirv64 -x c++ -std=c++20 -O2 -ffreestanding -ffp-contract=off -fno-math-errno
  # Keep to scalar code without tables, which every back end takes.
  -fno-vectorize -fno-slp-vectorize -fno-jump-tables
  # Keep tests on bits from becoming comparisons, which a flushing device answers differently.
  -Xclang -no-implicit-float -fdenormal-fp-math=dynamic
  "-I${CMAKE_CURRENT_SOURCE_DIR}/bitcode" "-I${PROJECT_SOURCE_DIR}/include")
set(embedded_bitcode)
foreach(flushes 0 1)
  foreach(inexact 0 1)
    set(stem "${CMAKE_CURRENT_BINARY_DIR}/lanes_${flushes}_${inexact}")
    add_custom_command(
      OUTPUT "${stem}.inc"
      COMMAND "${ANYBF16_CLANG}" ${bitcode_flags} -DANYBF16_FLUSHES_DENORMALS=${flushes}
        -DANYBF16_DIVIDES_INEXACTLY=${inexact} -MD -MF "${stem}.d" -MT "${stem}.inc"
        -c -emit-llvm "${CMAKE_CURRENT_SOURCE_DIR}/bitcode/exports.cpp" -o "${stem}.bc"
      COMMAND "${CMAKE_COMMAND}" "-DINPUT=${stem}.bc" "-DOUTPUT=${stem}.inc"
        -P "${CMAKE_CURRENT_SOURCE_DIR}/bitcode/embed.cmake"
      DEPENDS bitcode/exports.cpp bitcode/embed.cmake
      DEPFILE "${stem}.d"
      VERBATIM)
    list(APPEND embedded_bitcode "${stem}.inc")
  endforeach()
endforeach()

add_library(anybf16_legalize STATIC
  atomics.cpp
  bitcode.cpp
  builtins/async_copies.cpp
  builtins/atomic_functions.cpp
  builtins/builtins.cpp
  builtins/math_functions.cpp
  builtins/vector_functions.cpp
  constrained.cpp
  conversions.cpp
  lane_builder.cpp
  legalize.cpp
  lower_operations.cpp
  masked.cpp
  metadata.cpp
  moves.cpp
  odd_vectors.cpp
  operation.cpp
  peepholes.cpp
  problems.cpp
  reductions.cpp
  retyper.cpp
  storage.cpp
  ${embedded_bitcode})
target_include_directories(anybf16_legalize PRIVATE . "${CMAKE_CURRENT_BINARY_DIR}")
target_include_directories(anybf16_legalize SYSTEM PUBLIC "$<BUILD_INTERFACE:${LLVM_INCLUDE_DIRS}>")
target_compile_definitions(anybf16_legalize INTERFACE "$<BUILD_INTERFACE:ANYBF16_VERSION=\"${PROJECT_VERSION}\">")
target_link_libraries(anybf16_legalize PUBLIC anybf16_headers LLVM)

add_library(anybf16_legalize_plugin MODULE plugin.cpp)
target_link_libraries(anybf16_legalize_plugin PRIVATE anybf16_legalize)
set_target_properties(anybf16_legalize_plugin PROPERTIES PREFIX "" OUTPUT_NAME anybf16-legalize)

add_executable(anybf16-legalize tool/files.cpp tool/main.cpp tool/spirv.cpp tool/validation.cpp)
target_include_directories(anybf16-legalize PRIVATE .)
target_link_libraries(anybf16-legalize PRIVATE anybf16_legalize CLI11::CLI11 SPIRV-Tools)

set_target_properties(anybf16-legalize PROPERTIES EXPORT_NAME legalizer_tool)
set_target_properties(anybf16_legalize_plugin PROPERTIES EXPORT_NAME legalizer_plugin)
anybf16_install_component(legalizer anybf16_legalize anybf16-legalize anybf16_legalize_plugin)
