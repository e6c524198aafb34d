#include "emulator/threads.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <map>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"

namespace assay::emulator {
namespace {

using boost::context::fiber;

constexpr unsigned kLanes = 32;

/// Values of successive meetings alternate, since a thread may hurry on to the next.
template <class Values>
struct Meeting {
  std::array<Values, 2> values{};
  unsigned arrived = 0;
  unsigned round = 0;

  Values& current() { return values[round % 2]; }

  const Values& attend(unsigned expected) {
    const unsigned own = round;
    note_change();
    if (++arrived == expected) {
      arrived = 0;
      ++round;
    }
    while (round == own) yield();
    return values[own % 2];
  }
};

struct Block {
  std::byte* shared = nullptr;
  std::vector<fiber> threads;
  fiber scheduler;
  std::array<Meeting<std::array<Words, kLanes>>, 32> warps;
  Meeting<bool> all;
  std::uint64_t changes = 0;
};

Block block;

std::map<std::string, Kernel>& kernels() {
  static std::map<std::string, Kernel> all;
  return all;
}

/// A warp goes as far as it can before another has a turn, which brings out missing barriers.
void run_warp(unsigned warp) {
  std::uint64_t before = 0;
  do {
    before = block.changes;
    for (unsigned i = warp * kLanes; i < std::min((warp + 1) * kLanes, blockDim.x); ++i) {
      threadIdx = {i, 0, 0};
      if (fiber& thread = block.threads[i]) thread = std::move(thread).resume();
    }
  } while (before != block.changes);
}

void run_block(const cuda::Launch& launch) {
  static boost::context::pooled_fixedsize_stack stacks(64 << 10);
  std::fill_n(block.shared, launch.shared_bytes, std::byte{0xFF});
  block.threads.clear();
  for (unsigned i = 0; i < launch.threads; ++i) {
    block.threads.emplace_back(std::allocator_arg, stacks, [&](fiber&& scheduler) {
      block.scheduler = std::move(scheduler);
      (*static_cast<const Kernel*>(launch.kernel))(launch.arguments.data());
      note_change();
      return std::move(block.scheduler);
    });
  }
  static bool backwards = false;
  backwards = !backwards;
  const unsigned warps = divide_up(launch.threads, kLanes);
  while (std::ranges::any_of(block.threads, &fiber::operator bool)) {
    const std::uint64_t before = block.changes;
    for (unsigned i = 0; i < warps; ++i) run_warp(backwards ? warps - 1 - i : i);
    if (before == block.changes) fail("a thread block's threads wait for each other");
  }
}

}  // namespace

bool add_kernel(const std::string& name, Kernel kernel) {
  return kernels().emplace(name, kernel).second;
}

const void* find_kernel(const std::string& name) {
  return kernels().contains(name) ? static_cast<const void*>(&kernels().at(name)) : nullptr;
}

void run(const cuda::Launch& launch) {
  const auto [x, y, z] = launch.grid;
  if (x * y * z * launch.threads == 0 || std::max(y, z) > 65535 || launch.threads > 1024) {
    fail("CUDA refuses {} x {} x {} blocks of {} threads", x, y, z, launch.threads);
  }
  gridDim = {x, y, z};
  blockDim = {launch.threads, 1, 1};
  const cuda::Memory shared = guarded_memory(launch.shared_bytes);
  block.shared = shared.get();
  for (unsigned i = 0; i < x * y * z; ++i) {
    const unsigned tile = i % (x * y);
    blockIdx = {tile % x, tile / x, (i / (x * y) + tile) % z};  // Any slice may be the last.
    run_block(launch);
  }
}

cuda::Memory guarded_memory(std::size_t bytes) {
  static std::map<std::byte*, std::span<std::byte>> mappings;
  const std::size_t page = getpagesize();
  const std::size_t usable = round_up(bytes, page);
  auto* start = static_cast<std::byte*>(
      mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(start + usable, page, PROT_NONE);
  std::byte* address = start + usable - round_up(bytes, 16);
  mappings[address] = {start, usable + page};
  return {address, [](std::byte* it) { munmap(mappings[it].data(), mappings[it].size()); }};
}

std::byte* shared_memory() { return block.shared; }

void yield() { block.scheduler = std::move(block.scheduler).resume(); }
void note_change() { ++block.changes; }

const std::array<Words, kLanes>& meet_warp(Words own) {
  auto& warp = block.warps[threadIdx.x / kLanes];
  warp.current()[threadIdx.x % kLanes] = own;
  return warp.attend(kLanes);
}

bool meet_block(bool own) {
  bool& any = block.all.current();
  any = own || (any && block.all.arrived > 0);
  return block.all.attend(blockDim.x);
}

}  // namespace assay::emulator
