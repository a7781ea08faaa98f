// What `anybf16 run` prints about a run's nodes.
#pragma once

#include "anybf16/session.hpp"

namespace anybf16::cli {

/// Each node's kernels, and the reason for each kernel.
void explain(const Trace& trace);

/// Runs the model for about half a second, and prints the best times by operator and by node.
void profile(const InferenceSession& session, const Feeds& feeds);

}  // namespace anybf16::cli
