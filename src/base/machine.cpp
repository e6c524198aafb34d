#include "base/machine.h"

#include <pthread.h>
#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "base/error.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

bool lists(const std::string& comma_separated, const std::string& item) {
  return ("," + comma_separated + ",").contains("," + item + ",");
}

/// This process's group in the hierarchy of `controller`. Version 2's controller is "".
fs::path own_group(const fs::path& root, const std::string& controller) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(file, id, ':') &&
                                           std::getline(file, controllers, ':') &&
                                           std::getline(file, group);) {
    if (lists(controllers, controller)) return group;
  }
  return {};
}

/// The folders of this process's groups, and of their visible ancestors, that may limit it.
std::vector<fs::path> group_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    std::string ignored, mounted_group, mount_point, type, options;
    std::istringstream fields(line);
    fields >> ignored >> ignored >> ignored >> mounted_group >> mount_point;
    while (fields >> ignored && ignored != "-") {
    }
    fields >> type >> ignored >> options;
    if (type != "cgroup2" && !(type == "cgroup" && lists(options, controller))) continue;

    folders.push_back(root / fs::path(mount_point).relative_path());
    const fs::path group = own_group(root, type == "cgroup" ? controller : "");
    for (const fs::path& step : group.lexically_relative(mounted_group)) {
      if (step == "..") break;
      folders.push_back(folders.back() / step);
    }
  }
  return folders;
}

/// The first two numbers in a control file. "No limit" ("max", -1, no file) is not positive.
std::array<std::int64_t, 2> read_numbers(const fs::path& path) {
  std::array<std::int64_t, 2> numbers{};
  std::ifstream(path) >> numbers[0] >> numbers[1];
  return numbers;
}

constexpr int kMaxCpus = 8192;  // The most that Linux can be built for.
using Affinity = std::array<cpu_set_t, kMaxCpus / CPU_SETSIZE>;

}  // namespace

int available_cores(std::span<const int> allowed_cpus, const fs::path& root) {
  // Hyper-threads share one core's vector units, so a second thread on a core only adds waiting.
  std::set<std::string> physical_cores;
  for (const int cpu : allowed_cpus) {
    std::string siblings = std::to_string(cpu);
    const fs::path topology = root / "sys/devices/system/cpu" / ("cpu" + siblings) / "topology";
    std::ifstream(topology / "thread_siblings_list") >> siblings;
    physical_cores.insert(siblings);
  }

  std::int64_t cores = std::ssize(physical_cores);
  // Rounds down: once the quota is spent, the kernel stops every thread until the next period.
  const auto cap = [&](std::int64_t quota, std::int64_t period) {
    if (quota > 0 && period > 0) cores = std::min(cores, quota / period);
  };
  for (const fs::path& group : group_folders(root, "cpu")) {
    const auto [quota, period] = read_numbers(group / "cpu.max");
    cap(quota, period);
    cap(read_numbers(group / "cpu.cfs_quota_us")[0], read_numbers(group / "cpu.cfs_period_us")[0]);
  }
  return std::max(static_cast<int>(cores), 1);
}

std::size_t available_memory(std::size_t physical_bytes, const fs::path& root) {
  std::size_t bytes = physical_bytes;
  for (const fs::path& group : group_folders(root, "memory")) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      const std::int64_t limit = read_numbers(group / file)[0];
      if (limit > 0) bytes = std::min(bytes, static_cast<std::size_t>(limit));
    }
  }
  return bytes;
}

int available_cores() {
  Affinity affinity{};
  if (sched_getaffinity(0, sizeof affinity, affinity.data()) != 0) {
    fail("cannot read the CPU affinity; give the number of threads with --threads");
  }
  std::vector<int> allowed_cpus;
  for (int cpu = 0; cpu < kMaxCpus; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof affinity, affinity.data())) allowed_cpus.push_back(cpu);
  }
  return available_cores(allowed_cpus, "/");
}

std::size_t available_memory() {
  return available_memory(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), "/");
}

// Placement changes nothing but speed, so a refusal is no error.
void keep_off_cpu(std::span<std::jthread> threads, int cpu) {
  Affinity affinity{};
  if (sched_getaffinity(0, sizeof affinity, affinity.data()) != 0) return;
  if (CPU_COUNT_S(sizeof affinity, affinity.data()) <= std::ssize(threads)) return;
  CPU_CLR_S(cpu, sizeof affinity, affinity.data());
  for (std::jthread& thread : threads) {
    pthread_setaffinity_np(thread.native_handle(), sizeof affinity, affinity.data());
  }
}

std::size_t resident_memory() {
  std::size_t mapped_pages = 0;
  std::size_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * getpagesize();
}

std::string processor_name() {
  constexpr std::string_view kLabel = "model name\t: ";
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(kLabel)) return line.substr(kLabel.size());
  }
  utsname system{};
  uname(&system);
  return system.machine;
}

}  // namespace assay
