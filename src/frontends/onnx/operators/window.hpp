#pragma once

#include <memory>

#include "frontends/onnx/builder.hpp"

namespace anybf16::onnx_import {

/// From the attributes that convolutions and pools share.
std::shared_ptr<const graph::WindowAttributes> window_of(const Builder& n);

}  // namespace anybf16::onnx_import
