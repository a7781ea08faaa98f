#include "base/os/limits.hpp"

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <latch>
#include <string>
#include <thread>

namespace anybf16::os {
namespace {

namespace fs = std::filesystem;

/// A folder that stands for the file system's root.
class Cgroups : public testing::Test {
 protected:
  ~Cgroups() override { fs::remove_all(root_); }

  void write(const fs::path& name, const std::string& text) const {
    fs::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text << '\n';
  }

  void join_v2_group(const std::string& group) const {
    write("proc/self/cgroup", "0::" + group);
    write("proc/self/mountinfo",
          "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
          "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 master:1 - cgroup2 cgroup2 rw");
  }

  CgroupLimits limits() const { return read_cgroup_limits(root_); }

 private:
  fs::path root_ = fs::path(testing::TempDir()) / ("cgroups_" + std::to_string(getpid()));
};

TEST_F(Cgroups, ASystemWithoutThemHasNoLimits) {
  EXPECT_FALSE(limits().cores);
  EXPECT_FALSE(limits().memory_bytes);
}

TEST_F(Cgroups, AContainerSeesItsOwnV2GroupAtTheTop) {
  join_v2_group("/");
  write("sys/fs/cgroup/cpu.max", "250000 100000");
  write("sys/fs/cgroup/memory.max", "8589934592");
  EXPECT_EQ(limits().cores, 3);
  EXPECT_EQ(limits().memory_bytes, 8589934592);
}

TEST_F(Cgroups, TheTightestOfTheNestedGroupsCounts) {
  join_v2_group("/pods/pod:1/app");
  write("sys/fs/cgroup/pods/cpu.max", "1600000 100000");
  write("sys/fs/cgroup/pods/memory.max", "max");
  write("sys/fs/cgroup/pods/pod:1/cpu.max", "200000 50000");
  write("sys/fs/cgroup/pods/pod:1/memory.max", "9000");
  write("sys/fs/cgroup/pods/pod:1/app/cpu.max", "max 100000");
  write("sys/fs/cgroup/pods/pod:1/app/memory.max", "7000");
  write("sys/fs/cgroup/pods/other/cpu.max", "100000 100000");
  EXPECT_EQ(limits().cores, 4);
  EXPECT_EQ(limits().memory_bytes, 7000);
}

TEST_F(Cgroups, EachV1ControllerHasATreeOfItsOwn) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:memory:/jobs/7\n3:cpu,cpuacct:/batch/job\n0::/");
  write("proc/self/mountinfo",
        "31 25 0:27 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
        "32 25 0:28 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
        "33 25 0:29 / /cg/memory rw - cgroup cgroup rw,memory\n"
        "34 25 0:30 / /cg/unified rw - cgroup2 cgroup2 rw");
  for (const auto& [group, quota] : {std::pair{"", "-1"},
                                     {"batch", "150000"},
                                     {"batch/job", "-1"},
                                     {"other", "1000"},
                                     {"jobs/7", "1000"}}) {
    write(fs::path("cg/cpu,cpuacct") / group / "cpu.cfs_quota_us", quota);
    write(fs::path("cg/cpu,cpuacct") / group / "cpu.cfs_period_us", "100000");
  }
  write("cg/memory/memory.limit_in_bytes", "9223372036854771712");
  write("cg/memory/jobs/7/memory.limit_in_bytes", "4096");
  EXPECT_EQ(limits().cores, 2);
  EXPECT_EQ(limits().memory_bytes, 4096);
}

TEST_F(Cgroups, AMountMayStartBelowTheTopAndHaveEscapesInItsPaths) {
  write("proc/self/cgroup", R"(2:cpu:/machine\x2d1.scope/inner)");
  write("proc/self/mountinfo",
        R"(32 25 0:28 /machine\134x2d1.scope /my\040groups rw - cgroup cgroup rw,cpu)");
  write("my groups/inner/cpu.cfs_quota_us", "20000");
  write("my groups/inner/cpu.cfs_period_us", "100000");
  EXPECT_EQ(limits().cores, 1);
  EXPECT_FALSE(limits().memory_bytes);
}

TEST_F(Cgroups, AGroupThatTheProcessIsOutsideDoesNotCount) {
  join_v2_group("/../elsewhere");
  write("sys/fs/cgroup/cpu.max", "100000 100000");
  EXPECT_FALSE(limits().cores);
}

TEST_F(Cgroups, FilesThatMakeNoSenseSetNoLimit) {
  join_v2_group("/");
  write("sys/fs/cgroup/cpu.max", "100000 0");
  write("sys/fs/cgroup/memory.max", "");
  EXPECT_FALSE(limits().cores);
  EXPECT_FALSE(limits().memory_bytes);
  write("proc/self/mountinfo", "\n- cgroup2 cgroup2 rw\n1 2 3 / /\\ rw - cgroup2 none rw\n1 2 -");
  EXPECT_FALSE(limits().cores);
}

int count_own_cpus() {
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof cpus, &cpus);
  return CPU_COUNT(&cpus);
}

void pin_this_thread() {
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
}

TEST(Affinity, APinnedThreadCountsTheCoresOfTheProcessAndCanGiveThemToAnother) {
  const int cpus = count_own_cpus();
  const int cores = usable_cores();
  std::jthread([&] {
    pin_this_thread();
    EXPECT_EQ(usable_cores(), cores);
    std::latch unpinned(1);
    std::jthread child([&] {
      unpinned.wait();
      EXPECT_EQ(count_own_cpus(), cpus);
    });
    unpin(child.native_handle());
    unpinned.count_down();
  }).join();
}

TEST(Affinity, AConfinedProcessStaysConfined) {
  cpu_set_t before;
  sched_getaffinity(0, sizeof before, &before);
  pin_this_thread();
  EXPECT_EQ(usable_cores(), 1);
  unpin(pthread_self());
  EXPECT_EQ(count_own_cpus(), 1);
  sched_setaffinity(0, sizeof before, &before);
}

}  // namespace
}  // namespace anybf16::os
