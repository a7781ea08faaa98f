// What `anybf16 run` prints about a run's nodes.
#pragma once

#include <string>
#include <string_view>

#include "anybf16/session.hpp"

namespace anybf16::cli {

/// A name from a model, with anything that a terminal would act on escaped.
std::string printable(std::string_view name);

/// Each node's kernels, and the reason for each kernel.
void explain(const Trace& trace);

/// Runs the model for about half a second, and prints the best times by operator and by node.
void profile(const InferenceSession& session, const Feeds& feeds);

}  // namespace anybf16::cli
