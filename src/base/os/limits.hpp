// What the machine has, and how much of it this process may use: which CPUs, how much of their
// time, and how much memory.
#pragma once

#include <pthread.h>

#include <cstdint>
#include <filesystem>
#include <optional>

namespace anybf16::os {

/// What a process's control groups allow it. Each is the least over its group and those above.
struct CgroupLimits {
  std::optional<std::int64_t> cores;  ///< The quota of CPU time, rounded up to whole cores.
  std::optional<std::int64_t> memory_bytes;
};

/// Those of this process, under cgroup v1, v2 or both. `root` stands for the file system's root.
CgroupLimits read_cgroup_limits(const std::filesystem::path& root = "/");

/// The machine's memory in bytes, or less in a container.
std::int64_t usable_memory();

/// What the system could give this process now, without swapping.
std::int64_t available_memory();

/// The number of CPUs that the process may run on, or fewer if it has a quota of CPU time. Pinning
/// the calling thread, by hand or through OpenMP, does not lower it.
int usable_cores();

/// Of one core. Not positive if the system will not say.
std::int64_t l2_cache_bytes();

bool has_f16_arithmetic();

/// Lets `thread` run on all of the process's CPUs. A new thread has only those of its creator.
void unpin(pthread_t thread);

}  // namespace anybf16::os
