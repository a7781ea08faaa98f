#include "base/os/limits.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sched.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace anybf16::os {
namespace {

namespace fs = std::filesystem;

bool lists(const std::string& comma_separated, const std::string& name) {
  return ("," + comma_separated + ",").contains("," + name + ",");
}

/// mountinfo writes a space or a backslash in a path as a backslash and three octal digits.
fs::path unescaped(std::string path) {
  for (auto at = path.find('\\'); at != std::string::npos; at = path.find('\\', at + 1))
    path.replace(at, 4, 1,
                 static_cast<char>(std::strtol(path.substr(at + 1, 3).c_str(), nullptr, 8)));
  return path;
}

/// A tree of control groups, as this process sees it.
struct CgroupMount {
  fs::path top_group;
  fs::path folder;  ///< That of the top group.
  bool is_v2;
  std::string options;  ///< Under v1 they include the tree's controllers.
};

std::vector<CgroupMount> cgroup_mounts(const fs::path& root) {
  std::vector<CgroupMount> mounts;
  std::ifstream file(root / "proc/self/mountinfo");
  // A line is: id, parent, device, root, mount point, ..., "-", type, source, options.
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    const std::vector<std::string> fields(std::istream_iterator<std::string>(words), {});
    const auto dash = std::ranges::find(fields, "-");
    if (dash - fields.begin() < 5 || fields.end() - dash < 3) continue;
    if (dash[1] != "cgroup" && dash[1] != "cgroup2") continue;
    mounts.push_back({unescaped(fields[3]), root / unescaped(fields[4]).relative_path(),
                      dash[1] == "cgroup2", fields.back()});
  }
  return mounts;
}

/// The folders of the process's group for `controller`, and of each visible group above it.
std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  const std::vector<CgroupMount> mounts = cgroup_mounts(root);
  std::vector<fs::path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  // A line is id:controllers:group. That of v2 names no controllers.
  for (std::string id, controllers, group; std::getline(file, id, ':') &&
                                           std::getline(file, controllers, ':') &&
                                           std::getline(file, group);) {
    for (const CgroupMount& mount : mounts) {
      const bool same_tree =
          mount.is_v2 ? controllers.empty()
                      : lists(controllers, controller) && lists(mount.options, controller);
      const fs::path below = fs::path(group).lexically_relative(mount.top_group);
      if (!same_tree || below.empty() || *below.begin() == "..") continue;
      folders.push_back(mount.folder);
      for (const fs::path& name : below) folders.push_back(folders.back() / name);
    }
  }
  return folders;
}

/// Lowers `limit` to `value`. A group with no limit says "max", which reads as 0, or -1.
void tighten(std::optional<std::int64_t>& limit, std::int64_t value) {
  if (value > 0) limit = std::min(limit.value_or(value), value);
}

/// The kernel's bit mask, with room for the most CPUs that it supports. cpu_set_t has 1,024.
using CpuSet = std::bitset<8192>;
static_assert(sizeof(CpuSet) == CPU_ALLOC_SIZE(CpuSet().size()));

/// Empty if the system will not say.
CpuSet affinity_of(pid_t thread) {
  CpuSet cpus;
  sched_getaffinity(thread, sizeof cpus, reinterpret_cast<cpu_set_t*>(&cpus));
  return cpus;
}

/// The loaded libraries that may be OpenMP runtimes: libgomp, libomp, libiomp5, and the renamed
/// copies in Python wheels, which a global look-up of symbols does not find.
std::vector<std::string> openmp_libraries() {
  std::vector<std::string> paths;
  const auto collect = [](dl_phdr_info* library, std::size_t, void* found) {
    if (fs::path(library->dlpi_name).filename().native().contains("omp"))
      static_cast<std::vector<std::string>*>(found)->emplace_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(collect, &paths);
  return paths;
}

/// OpenMP's places: the sets of CPUs to which the runtime in the loaded `library` pins its threads.
std::vector<CpuSet> openmp_places(const std::string& library) {
  void* handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return {};
  const auto count = reinterpret_cast<int (*)()>(dlsym(handle, "omp_get_num_places"));
  const auto size_of = reinterpret_cast<int (*)(int)>(dlsym(handle, "omp_get_place_num_procs"));
  const auto list = reinterpret_cast<void (*)(int, int*)>(dlsym(handle, "omp_get_place_proc_ids"));
  std::vector<CpuSet> places(count != nullptr && size_of != nullptr && list != nullptr ? count()
                                                                                       : 0);
  for (int place = 0; place < std::ssize(places); ++place) {
    std::vector<int> cpus(size_of(place));
    list(place, cpus.data());
    for (const int cpu : cpus) places[place].set(cpu);
  }
  dlclose(handle);
  return places;
}

bool openmp_may_pin() {
  constexpr std::array settings{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"};
  return std::ranges::any_of(settings, [](const char* name) { return std::getenv(name); });
}

/// Linux keeps an affinity for each thread and none for the process, for which that of the main
/// thread stands, as it does for taskset. But OpenMP may have pinned the main thread to its first
/// place. Then only OpenMP still knows the CPUs that the process was given: they are its places.
CpuSet process_cpus() {
  const CpuSet main_thread = affinity_of(getpid());
  CpuSet cpus = main_thread | affinity_of(0);
  if (!openmp_may_pin()) return cpus;
  for (const std::string& library : openmp_libraries()) {
    const std::vector<CpuSet> places = openmp_places(library);
    if (places.empty() || places.front() != main_thread) continue;
    for (const CpuSet& place : places) cpus |= place;
  }
  return cpus;
}

}  // namespace

CgroupLimits read_cgroup_limits(const fs::path& root) {
  CgroupLimits limits;
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    // A group has the first file under v2, the others under v1, or none.
    std::int64_t quota = 0;
    std::int64_t period = 0;
    std::ifstream(folder / "cpu.max") >> quota >> period;
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
    if (quota > 0 && period > 0) tighten(limits.cores, (quota + period - 1) / period);
  }
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    std::int64_t bytes = 0;
    std::ifstream(folder / "memory.max") >> bytes;
    std::ifstream(folder / "memory.limit_in_bytes") >> bytes;
    tighten(limits.memory_bytes, bytes);
  }
  return limits;
}

std::int64_t usable_memory() {
  const std::int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(physical, read_cgroup_limits().memory_bytes.value_or(physical));
}

std::int64_t available_memory() {
  std::ifstream file("/proc/meminfo");
  std::int64_t kibibytes = 0;
  for (std::string word; file >> word;) {
    if (word == "MemAvailable:" && file >> kibibytes) return kibibytes << 10;
  }
  return usable_memory();
}

int usable_cores() {
  const CpuSet allowed = process_cpus();
  const auto cpus = static_cast<std::int64_t>(
      allowed.any() ? allowed.count() : std::max(1U, std::thread::hardware_concurrency()));
  return static_cast<int>(std::min(cpus, read_cgroup_limits().cores.value_or(cpus)));
}

std::int64_t l2_cache_bytes() {
  static const std::int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return bytes;
}

bool has_f16_arithmetic() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx512fp16");
#else
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDHP) != 0;
#endif
}

void unpin(pthread_t thread) {
  const CpuSet cpus = process_cpus();
  // If the system refuses, the thread works where it is.
  pthread_setaffinity_np(thread, sizeof cpus, reinterpret_cast<const cpu_set_t*>(&cpus));
}

}  // namespace anybf16::os
