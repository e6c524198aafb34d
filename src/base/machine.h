#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <thread>

namespace assay {

/// How many threads can compute at once: the physical cores in this process's CPU affinity, capped
/// by the CPU quota of its control group and of that group's ancestors. At least 1.
int available_cores();

/// Bytes of physical memory, capped likewise by the control groups' limits.
std::size_t available_memory();

/// Bytes of physical memory that this process holds, or 0 if that cannot be read.
std::size_t resident_memory();

/// The first two for a machine whose `proc` and `sys` folders lie in `root`.
int available_cores(std::span<const int> allowed_cpus, const std::filesystem::path& root);
std::size_t available_memory(std::size_t physical_bytes, const std::filesystem::path& root);

/// Lets `threads` run wherever the calling thread may, except on `cpu`, if that leaves one for
/// each.
void keep_off_cpu(std::span<std::jthread> threads, int cpu);

/// Such as "AMD EPYC 9655", or the architecture where the kernel gives no name.
std::string processor_name();

}  // namespace assay
