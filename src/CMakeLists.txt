# The runtime's layers, each of which uses only those before it.
find_package(Protobuf CONFIG REQUIRED GLOBAL)
find_package(ONNX 1.22 REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)

anybf16_add_layer(core
  SOURCES aspects.cpp block_pool.cpp check.cpp context.cpp element.cpp host_memory.cpp
          interrupt.cpp mapped_buffer.cpp merged_axes.cpp program.cpp shapes.cpp system_limits.cpp
          tensor.cpp write_file.cpp
  USES anybf16_headers fmt::fmt)

anybf16_add_layer(backends/cpu
  SOURCES lane_kernels.cpp bundled_kernels.cpp tile_kernels.cpp coded_kernels.cpp fold_kernels.cpp quantized.cpp delta_rule.cpp
          attention.cpp backend.cpp cast_kernels.cpp conv.cpp copy.cpp element_kernels.cpp
          elementwise.cpp indexing.cpp loop.cpp matmul.cpp normalize.cpp packed_weights.cpp
          padded_input.cpp plain_kernels.cpp pool.cpp product.cpp product_streamed.cpp
          product_tiled.cpp reduce.cpp rotate.cpp scan.cpp sliding_window.cpp
          tables.cpp target.cpp threads.cpp
          top_k.cpp workers.cpp
  USES anybf16_core
  PRIVATE anybf16_highway Threads::Threads)

# GCC's temporary expression replacement moves each FMA to the end of the loop, and out of registers.
# It would also take the vectors of a bundle one after another.
set_source_files_properties(backends/cpu/tile_kernels.cpp backends/cpu/coded_kernels.cpp
  backends/cpu/quantized.cpp backends/cpu/bundled_kernels.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-tree-ter>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # A prefetch for writing, which processors without it ignore.
  set_source_files_properties(backends/cpu/product_tiled.cpp PROPERTIES COMPILE_OPTIONS -mprfchw)
endif()
# Lets loops with comparisons vectorise. It changes no value: nothing here reads exception flags.
target_compile_options(anybf16_cpu PRIVATE -fno-trapping-math)

include(backends/gpu/gpu.cmake)

anybf16_add_layer(ops
  SOURCES array.cpp attention.cpp conv_planes.cpp conv_transpose.cpp destination.cpp devices.cpp
          einsum.cpp einsum_order.cpp elementwise.cpp heads.cpp host.cpp indexing.cpp linear_attention.cpp matmul.cpp movement.cpp normalize.cpp
          quantized.cpp reduce.cpp window.cpp
  USES anybf16_core
  PRIVATE anybf16_cpu anybf16_gpu)

anybf16_add_layer(graph
  SOURCES delay_constant_nodes.cpp executor.cpp fold_constants.cpp fuse_elementwise.cpp graph.cpp
          join_products.cpp memory_plan.cpp pack_weights.cpp remove_dead_nodes.cpp shared_weights.cpp
          upload_constants.cpp
  USES anybf16_ops)

anybf16_add_layer(io
  SOURCES file.cpp npy.cpp proto_file.cpp safetensors.cpp tensor_file.cpp
  USES anybf16_ops ONNX::onnx_proto protobuf::libprotobuf
  PRIVATE nlohmann_json::nlohmann_json)

anybf16_add_layer(onnx
  SOURCES builder.cpp contributed.cpp functions.cpp loaded_model.cpp model.cpp operators.cpp
          scope.cpp session.cpp signature.cpp test_data.cpp
          convert/casts.cpp convert/convert.cpp convert/facts.cpp convert/flatten.cpp
          convert/flow.cpp convert/measure.cpp
          convert/plan.cpp convert/retype.cpp convert/rules.cpp convert/types.cpp convert/write.cpp
          operators/activations.cpp operators/arithmetic.cpp operators/attention.cpp
          operators/contributed_attention.cpp operators/quantized.cpp operators/recurrent.cpp
          operators/control_flow.cpp operators/generators.cpp operators/indexing.cpp
          operators/matrix.cpp operators/movement.cpp operators/norms.cpp operators/reduce.cpp
          operators/resize.cpp operators/views.cpp operators/window.cpp
  USES anybf16_graph anybf16_io
  PRIVATE ONNX::onnx)

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  target_compile_options(anybf16_io PUBLIC "SHELL:-include ${PROJECT_SOURCE_DIR}/cmake/protobuf_without_tsan.h")
endif()

anybf16_add_layer(generate
  SOURCES caches.cpp decoder.cpp sampler.cpp step_inputs.cpp
  USES anybf16_ops)

add_library(anybf16 SHARED)
target_link_libraries(anybf16
  PUBLIC anybf16_headers
  PRIVATE anybf16_core anybf16_cpu anybf16_gpu anybf16_ops anybf16_graph anybf16_io anybf16_onnx
          anybf16_generate anybf16_own_libstdcxx)
target_link_options(anybf16 PRIVATE LINKER:-Bsymbolic-functions)

# For the tool, the bindings and the tests: the library, and the headers of its lower layers.
add_library(anybf16_internals INTERFACE)
target_link_libraries(anybf16_internals INTERFACE anybf16 anybf16_graph)

anybf16_add_layer(cli
  SOURCES convert.cpp devices.cpp main.cpp reports.cpp run.cpp verify.cpp
  USES anybf16_internals anybf16_verify
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(cli/main.cpp PROPERTIES
  COMPILE_DEFINITIONS ANYBF16_VERSION="${PROJECT_VERSION}")
# The tool checks devices that the operations would refuse.
set_source_files_properties(cli/devices.cpp PROPERTIES
  INCLUDE_DIRECTORIES $<TARGET_PROPERTY:anybf16_gpu,INTERFACE_INCLUDE_DIRECTORIES>)
# Printing and parsing arguments gain nothing from the optimiser, which would triple their build time.
target_compile_options(anybf16_cli PRIVATE -O1)

add_executable(anybf16_tool)
target_link_libraries(anybf16_tool PRIVATE anybf16_cli anybf16_own_libstdcxx)
set_target_properties(anybf16_tool PROPERTIES OUTPUT_NAME anybf16 EXPORT_NAME tool)
anybf16_install_component(runtime anybf16 anybf16_tool)
