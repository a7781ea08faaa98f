#pragma once

#include <nanobind/nanobind.h>

namespace anybf16::python {

void bind_functions(nanobind::module_& module);
void bind_generate(nanobind::module_& module);
void bind_session(nanobind::module_& module);
void bind_verify(nanobind::module_& module);

}  // namespace anybf16::python
