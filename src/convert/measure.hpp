// How large the elements of tensors are.
#pragma once

#include <limits>
#include <string>
#include <unordered_map>

#include "anybf16/tensor.hpp"
#include "convert/protos.hpp"

namespace anybf16::conversion {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// Of the finite elements.
struct Magnitude {
  double peak = 0;
  double rms = 0;
};

Magnitude magnitude_of(const Tensor& x);

/// The magnitude of what rounding to f16 changes in the finite elements of `x`.
Magnitude f16_error_of(const Tensor& x);

/// Of the slices along the first and the last axis that are not all zero, the least peak. Infinite
/// if `x` has fewer than two axes.
double least_slice_peak(const Tensor& x);

/// The greatest sum of magnitudes over `axes`.
double greatest_l1_norm(const Tensor& x, const Dims& axes);

/// The greatest magnitude in the attribute of a Constant or ConstantOfShape. Zero for other nodes,
/// and for a tensor of integers.
double stated_peak(const NodeProto& node, io::ProtoFile& file);

/// For each activation that calibration saw to be other than zero: its greatest peak, and its least
/// root mean square.
using Measurements = std::unordered_map<std::string, Magnitude>;

void record(Measurements& measurements, const std::string& name, const Tensor& x);

}  // namespace anybf16::conversion
