#pragma once

// Helps to write one piece of IR for every vector length.

#include <string>

#include "anybf16/dtype.hpp"

namespace anybf16::test {

/// The length that stands for plain scalars, as opposed to vectors of one element.
inline constexpr int scalar = 0;

/// "bfloat", "float", "i32". A boolean is an i8.
std::string ir_type(DType dtype);

inline constexpr const char* spirv_triple = "target triple = \"spirv64\"\n";
inline constexpr const char* host_triple = "target triple = \"" ANYBF16_HOST_TRIPLE "\"\n";

enum class Target { opencl, host };

/// Replaces `$ptr` by the target's pointer to an array, any other `$T` by T or a vector of it, and
/// `$(T value)` by the value or a vector full of it.
std::string specialised(std::string text, int length, Target target);

/// A kernel whose body can use the work-item's number, `i64 %item`. On the host, a function that
/// takes that number before its other parameters.
std::string entry_point(std::string_view name, std::string_view parameters, std::string_view body,
                        Target target);

/// What a module of entry points needs once.
std::string declarations(Target target);

std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

}  // namespace anybf16::test
