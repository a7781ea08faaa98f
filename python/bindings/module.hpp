#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

#include "anybf16/interrupt.hpp"

namespace anybf16::python {

/// Lets other Python threads run while it lives, and lets Ctrl-C stop the work.
class WithoutGil {
 public:
  WithoutGil();
  ~WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  PyThreadState* state_;
  Interruptible interruptible_;
};

/// For names from files, which need not be UTF-8. `from_text` gives the same bytes back.
nanobind::str to_text(std::string_view name);
std::string from_text(nanobind::handle text);

void bind_convert(nanobind::module_& module);
void bind_functions(nanobind::module_& module);
void bind_generate(nanobind::module_& module);
void bind_scheduler(nanobind::module_& module);
void bind_session(nanobind::module_& module);
void bind_torch(nanobind::module_& module);
void bind_verify(nanobind::module_& module);

}  // namespace anybf16::python
