# Coverage guides the fuzzers through the checks and the shape rules. In kernels it would only slow them.
foreach(layer core ops graph io onnx checkpoint session convert)
  target_compile_options(anybf16_${layer} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()

add_library(fuzz_support OBJECT mutator.cpp)
target_link_libraries(fuzz_support PUBLIC anybf16_internals nlohmann_json::nlohmann_json ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)

add_custom_target(fuzzers)
foreach(name files importer shapes)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support)
  target_compile_options(fuzz_${name} PRIVATE -fsanitize=fuzzer-no-link)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer -static-libsan)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
