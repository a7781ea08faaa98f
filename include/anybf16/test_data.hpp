// Folders in ONNX's test-data layout, and comparing outputs.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "anybf16/session.hpp"

namespace anybf16 {

#pragma GCC visibility push(default)

/// Like `folder`/input_0.pb, for the kind "input".
std::filesystem::path numbered_file(const std::filesystem::path& folder, std::string_view kind,
                                    std::size_t i);

/// Each file goes to the input whose name it holds, or else by its number. `folder` may also be an
/// .npz file, whose arrays have the names of inputs.
Feeds load_inputs(const std::filesystem::path& folder, const std::vector<TensorInfo>& inputs);

/// Gives floating-point feeds the types of their inputs, since most tools cannot save 16-bit
/// floats. Returns a note for each one that was rounded.
std::vector<std::string> match_float_types(Feeds& feeds, const std::vector<TensorInfo>& inputs);

/// Infinite if the shapes differ, or if an infinity or a NaN is in only one of the two. For
/// sequences, that of the worst item.
double relative_l2_error(const Tensor& actual, const Tensor& expected);

#pragma GCC visibility pop

}  // namespace anybf16
