// The operators outside the standard that ONNX Runtime's tools write.
#pragma once

#include <string_view>

namespace onnx {
class NodeProto;
class OpSchema;
}  // namespace onnx

namespace anybf16::onnx_import {

/// The inputs and attributes of the operator with this full name, or null if it is none of them.
const onnx::OpSchema* contributed_schema(std::string_view name);

/// Throws if `node` is such an operator, and asks for a part of it that anybf16 lacks.
void require_implemented(const onnx::NodeProto& node);

}  // namespace anybf16::onnx_import
