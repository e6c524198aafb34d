#include "base/machine.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <thread>
#include <vector>

#include "support/temp_dir.h"

namespace assay::testing {
namespace {

class Machine : public ::testing::Test {
 protected:
  void write(const std::string& path, const std::string& contents) const {
    create_directories((root.path() / path).parent_path());
    root.write(path, contents + "\n");
  }
  int cores(const std::vector<int>& cpus = {0, 1, 2, 3, 4, 5, 6, 7}) const {
    return available_cores(cpus, root.path());
  }
  std::size_t memory() const { return available_memory(9000, root.path()); }

  TempDir root;
};

TEST_F(Machine, CountsPhysicalCoresAmongTheAllowedCpus) {
  EXPECT_EQ(cores(), 8);
  for (int cpu = 0; cpu < 8; ++cpu) {
    write("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list",
          std::to_string(cpu % 4) + "," + std::to_string(cpu % 4 + 4));
  }
  EXPECT_EQ(cores(), 4);
  EXPECT_EQ(cores({0, 4}), 1);
  EXPECT_EQ(cores({0, 5, 6}), 3);
}

TEST_F(Machine, TakesTheTightestVersion2LimitAmongAncestors) {
  write("proc/self/mountinfo", "30 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw");
  write("proc/self/cgroup", "0::/pod/app:1");
  write("sys/fs/cgroup/pod/app:1/cpu.max", "max 100000");
  write("sys/fs/cgroup/pod/app:1/memory.max", "max");
  write("sys/fs/cgroup/other/cpu.max", "100000 100000");
  EXPECT_EQ(cores(), 8);
  EXPECT_EQ(memory(), 9000);
  write("sys/fs/cgroup/pod/cpu.max", "350000 100000");
  write("sys/fs/cgroup/memory.max", "4096");
  EXPECT_EQ(cores(), 3);
  EXPECT_EQ(memory(), 4096);
  write("sys/fs/cgroup/pod/app:1/cpu.max", "50000 100000");
  EXPECT_EQ(cores(), 1);
}

TEST_F(Machine, FindsVersion1LimitsWhereAContainerMountsThem) {
  write("proc/self/mountinfo",
        "1 0 0:1 /docker/x /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
        "2 0 0:2 / /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory");
  write("proc/self/cgroup", "5:cpuset:/\n4:memory:/job\n3:cpu,cpuacct:/docker/x/inner\n0::/");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(cores(), 8);
  EXPECT_EQ(memory(), 9000);
  write("sys/fs/cgroup/cpu,cpuacct/inner/cpu.cfs_quota_us", "100000");
  write("sys/fs/cgroup/cpu,cpuacct/inner/cpu.cfs_period_us", "50000");
  write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "8192");
  EXPECT_EQ(cores(), 2);
  EXPECT_EQ(memory(), 8192);
}

TEST_F(Machine, FollowsTheRealAffinity) {
  std::thread([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(available_cores(), 1);
  }).join();
  EXPECT_GT(available_memory(), 1 << 26);
}

}  // namespace
}  // namespace assay::testing
