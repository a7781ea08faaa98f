// Changing a model as a model. Most changes to its bytes would only make it unreadable.
#pragma once

#include <onnx/onnx_pb.h>

#include <cstddef>

namespace anybf16::fuzz {

/// For LLVMFuzzerCustomMutator. With `keeps_wiring`, only shapes, types, values and attributes
/// change, and each tensor keeps as much data as its shape needs.
std::size_t mutate_model(char* data, std::size_t size, std::size_t max_size, unsigned seed,
                         bool keeps_wiring);

}  // namespace anybf16::fuzz
