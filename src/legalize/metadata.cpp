// The metadata that says something about a kernel's use of bfloat or float. Any other bfloat
// constant in metadata is only retyped, with the rest of the module.

#include "metadata.hpp"

#include <llvm/Support/Regex.h>

#include "ir.hpp"
#include "stages.hpp"

using namespace llvm;

namespace anybf16::legalize {
namespace {

// An entry of this list is a kernel, a mode, and the mode's operands.
constexpr StringRef execution_modes = "spirv.ExecutionMode";
constexpr unsigned mode_index = 1;
constexpr unsigned type_index = 2;
constexpr unsigned flags_index = 3;

Constant* constant_at(const MDNode& node, unsigned index) {
  if (index >= node.getNumOperands()) return nullptr;
  return mdconst::dyn_extract_or_null<Constant>(node.getOperand(index));
}

bool has_number_at(const MDNode& node, unsigned index, unsigned number) {
  const auto* found = dyn_cast_if_present<ConstantInt>(constant_at(node, index));
  return found != nullptr && found->equalsInt(number);
}

bool has_bfloat_at(const MDNode& node, unsigned index) {
  const Constant* example = constant_at(node, index);
  return example != nullptr && is_bfloat(example->getType());
}

bool is_mode(const MDNode& entry, ExecutionMode mode) {
  return has_number_at(entry, mode_index, static_cast<unsigned>(mode));
}

/// Replaces each entry of a named list by `edit(entry)`, or drops it if that is null.
void edit_list(Module& module, StringRef name, function_ref<MDNode*(MDNode*)> edit) {
  NamedMDNode* list = module.getNamedMetadata(name);
  if (list == nullptr) return;
  const SmallVector<MDNode*> entries(list->operands());
  list->clearOperands();
  for (MDNode* entry : entries) {
    if (MDNode* edited = edit(entry)) list->addOperand(edited);
  }
}

/// Lane code has no fast-math flags of its own, so it would take the kernel's default for float.
MDNode* without_fast_math_on_float(MDNode* entry) {
  const Constant* example = constant_at(*entry, type_index);
  const Constant* flags = constant_at(*entry, flags_index);
  if (!is_mode(*entry, ExecutionMode::fp_fast_math_default) || example == nullptr ||
      flags == nullptr || !example->getType()->getScalarType()->isFloatTy()) {
    return entry;
  }
  SmallVector<Metadata*> operands(entry->operands());
  operands[flags_index] = ConstantAsMetadata::get(Constant::getNullValue(flags->getType()));
  return MDNode::get(entry->getContext(), operands);
}

/// Drops the modes for bfloat, which would be invalid for i16, and what declares the type.
void drop_bfloat_declarations(Module& module) {
  edit_list(module, execution_modes,
            [](MDNode* entry) { return has_bfloat_at(*entry, type_index) ? nullptr : entry; });
  edit_list(module, "spirv.Extension", [](MDNode* entry) {
    const bool is_for_bfloat = any_of(entry->operands(), [](const MDOperand& name) {
      return name.equalsStr("SPV_KHR_bfloat16") || name.equalsStr("SPV_INTEL_bfloat16_arithmetic");
    });
    return is_for_bfloat ? nullptr : entry;
  });
  edit_list(module, "spirv.Capability", [](MDNode* entry) {
    // BFloat16TypeKHR, BFloat16DotProductKHR, BFloat16CooperativeMatrixKHR, BFloat16ArithmeticINTEL
    constexpr std::array capabilities = {5116U, 5117U, 5118U, 6226U};
    const auto declares = [&](unsigned number) { return has_number_at(*entry, 0, number); };
    return any_of(capabilities, declares) ? nullptr : entry;
  });
}

/// Rewrites the OpenCL C types in a kernel's description, which clGetKernelArgInfo reports.
void rename_argument_types(Function& kernel, StringRef kind) {
  const MDNode* types = kernel.getMetadata(kind);
  if (types == nullptr) return;
  static const Regex bfloat_name("(^|[^[:alnum:]_])(__bf16|bfloat)($|[^[:alnum:]_])");
  SmallVector<Metadata*> renamed(types->operands());
  for (Metadata*& type : renamed) {
    if (const auto* name = dyn_cast_if_present<MDString>(type)) {
      type = MDString::get(kernel.getContext(), bfloat_name.sub("\\1ushort\\3", name->getString()));
    }
  }
  kernel.setMetadata(kind, MDNode::get(kernel.getContext(), renamed));
}

}  // namespace

bool has_execution_mode(const Module& module, ExecutionMode mode, std::optional<unsigned> width) {
  const NamedMDNode* list = module.getNamedMetadata(execution_modes);
  return list != nullptr && any_of(list->operands(), [&](const MDNode* entry) {
           return is_mode(*entry, mode) && (!width || has_number_at(*entry, type_index, *width));
         });
}

void update_metadata(Job& job) {
  Module& module = job.module;
  if (job.lane_builder != nullptr) {
    edit_list(module, execution_modes, without_fast_math_on_float);
    if (has_execution_mode(module, ExecutionMode::rounding_mode_rtz, 32)) {
      job.problems.push_back({module.getSourceFileName(), 0, "",
                              "bfloat operations need float to round to nearest even; remove the "
                              "execution mode RoundingModeRTZ for 32 bits"});
    }
  }
  const bool erases_type = job.options.supports == Support::none;
  if (erases_type) drop_bfloat_declarations(module);
  for (Function& function : module) {
    if (erases_type) {
      rename_argument_types(function, "kernel_arg_type");
      rename_argument_types(function, "kernel_arg_base_type");
    }
    // SPIR-V's VecTypeHint has no code for bfloat.
    const MDNode* hint = function.getMetadata("vec_type_hint");
    if (hint != nullptr && has_bfloat_at(*hint, 0) && (erases_type || job.for_spirv)) {
      function.setMetadata("vec_type_hint", nullptr);
    }
  }
}

}  // namespace anybf16::legalize
