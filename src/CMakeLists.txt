# The runtime's layers, each of which uses only those before it.
find_package(Protobuf CONFIG REQUIRED GLOBAL)
find_package(ONNX 1.22 REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED GLOBAL)
find_package(miniz REQUIRED GLOBAL)
find_package(CLI11 REQUIRED)

anybf16_add_layer(base USES anybf16_headers fmt::fmt PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
anybf16_add_layer(core USES anybf16_base)
anybf16_add_layer(backends/cpu USES anybf16_core PRIVATE anybf16_highway)

# GCC's temporary expression replacement moves each FMA to the end of the loop, and out of registers.
# It would also take the vectors of a bundle one after another.
set_source_files_properties(backends/cpu/product/tile_kernels.cpp backends/cpu/product/coded_kernels.cpp
  backends/cpu/product/quantized_kernels.cpp backends/cpu/elementwise/bundled_kernels.cpp
  backends/cpu/reduce/softmax.cpp backends/cpu/sequence/strip_kernels.cpp
  backends/cpu/product/integer_product.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-tree-ter>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # A prefetch for writing, which processors without it ignore.
  set_source_files_properties(backends/cpu/product/product_tiled.cpp PROPERTIES COMPILE_OPTIONS -mprfchw)
endif()
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=address")
  # UBSan's checks of these unrolled loops take minutes to compile. It sees the same lane code in lane_kernels.cpp.
  set_property(SOURCE backends/cpu/elementwise/bundled_kernels.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=undefined)
endif()
# Lets loops with comparisons vectorise. It changes no value: nothing here reads exception flags.
target_compile_options(anybf16_cpu PRIVATE -fno-trapping-math)

include(backends/gpu/gpu.cmake)

anybf16_add_layer(ops USES anybf16_core PRIVATE anybf16_cpu anybf16_gpu)
anybf16_add_layer(graph USES anybf16_ops)
anybf16_add_layer(io
  USES anybf16_ops ONNX::onnx_proto protobuf::libprotobuf
  PRIVATE nlohmann_json::nlohmann_json miniz::miniz)
anybf16_add_layer(frontends/onnx USES anybf16_graph anybf16_io PRIVATE ONNX::onnx)
anybf16_add_layer(frontends/checkpoint USES anybf16_graph anybf16_io PRIVATE nlohmann_json::nlohmann_json)
anybf16_add_layer(session USES anybf16_onnx anybf16_checkpoint)
anybf16_add_layer(convert USES anybf16_session PRIVATE ONNX::onnx)
anybf16_add_layer(generate USES anybf16_session)

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  target_compile_options(anybf16_io PUBLIC "SHELL:-include ${PROJECT_SOURCE_DIR}/cmake/protobuf_without_tsan.h")
endif()

set(layers base core cpu gpu ops graph io onnx checkpoint session convert generate)
list(TRANSFORM layers PREPEND anybf16_)

add_library(anybf16 SHARED)
target_link_libraries(anybf16 PUBLIC anybf16_headers PRIVATE ${layers} anybf16_own_libstdcxx)
target_link_options(anybf16 PRIVATE LINKER:-Bsymbolic-functions
  "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")

# For the tests: all of the layers, with their headers.
add_library(anybf16_internals STATIC EXCLUDE_FROM_ALL)
target_link_libraries(anybf16_internals PUBLIC ${layers})

# For the tool and the bindings: the library, and a copy of their own of base/check.hpp.
add_library(anybf16_front_end STATIC base/check.cpp)
target_include_directories(anybf16_front_end PUBLIC "${PROJECT_BINARY_DIR}/layers/base")
target_link_libraries(anybf16_front_end PUBLIC anybf16 fmt::fmt)

anybf16_add_layer(cli
  USES anybf16_front_end anybf16_verify
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(cli/main.cpp PROPERTIES
  COMPILE_DEFINITIONS ANYBF16_VERSION="${PROJECT_VERSION}")
# Printing and parsing arguments gain nothing from the optimiser, which would triple their build time.
target_compile_options(anybf16_cli PRIVATE -O1)

add_executable(anybf16_tool)
target_link_libraries(anybf16_tool PRIVATE anybf16_cli anybf16_own_libstdcxx)
set_target_properties(anybf16_tool PROPERTIES OUTPUT_NAME anybf16 EXPORT_NAME tool)
anybf16_install_component(runtime anybf16 anybf16_tool)
