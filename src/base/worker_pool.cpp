#include "base/worker_pool.h"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/error.h"
#include "base/machine.h"

namespace assay {
namespace {

// Longer than the gap between two engine steps, so that a busy server never pays for a wake-up.
constexpr auto kSpinTime = std::chrono::microseconds(500);

// A part of a core's L2 cache. Fetching it is worth 4% in decoding; more gains nothing.
constexpr std::size_t kMaxFetched = 384 << 10;

}  // namespace

WorkerPool::WorkerPool(int threads) : shares_(threads), fetching_(threads) {
  try {
    for (int worker = 1; worker < threads; ++worker) {
      threads_.emplace_back([this, worker] { serve(worker); });
    }
  } catch (const std::exception& error) {
    stop();  // Or joining those that did start would never end.
    fail("cannot start {} threads: {}; ask for fewer", threads, error.what());
  }
}

WorkerPool::~WorkerPool() { stop(); }

void WorkerPool::stop() {
  stopping_ = true;
  ++job_number_;
  job_number_.notify_all();
}

void WorkerPool::foresee(std::span<const std::byte> memory) {
  foreseen_share_.store(memory.size() / shares_.size(), std::memory_order_relaxed);
  foreseen_.store(memory.data(), std::memory_order_release);
}

/// Polls `done` for a few microseconds, then lets any other runnable thread have the core.
template <class Done>
bool WorkerPool::spin(int worker, const Done& done) {
  for (int pauses = 0; pauses < 256;) {
    if (done()) return true;
    if (fetch_foreseen(worker)) continue;
    ++pauses;
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }
  std::this_thread::yield();
  return false;
}

/// Fetches a few lines, if any are left.
bool WorkerPool::fetch_foreseen(int worker) {
  Fetching& own = fetching_[worker];
  if (const std::byte* memory = foreseen_.load(std::memory_order_acquire); memory != own.memory) {
    const std::size_t share = foreseen_share_.load(std::memory_order_relaxed);
    const std::byte* start = memory + worker * share;
    own = {memory, start, start + std::min(share, kMaxFetched)};
  }
  if (own.next >= own.end) return false;
  for (int line = 0; line < 8; ++line, own.next += kCacheLine) __builtin_prefetch(own.next, 0, 2);
  return true;
}

void WorkerPool::run(std::size_t count, const void* context, Call call) {
  if (count <= 1 || threads_.empty()) {
    for (std::size_t index = 0; index < count; ++index) call(context, index, 0);
    return;
  }
  // Linux likes to wake a thread on its waker's core, and can leave both there for 100 ms.
  if (const int cpu = sched_getcpu(); cpu != std::exchange(callers_cpu_, cpu)) {
    keep_off_cpu(threads_, cpu);
  }
  context_ = context;
  call_ = call;
  unfinished_.store(count, std::memory_order_relaxed);
  const auto boundary = [&](std::size_t share) {
    return static_cast<std::uint32_t>((count * share + shares_.size() - 1) / shares_.size());
  };
  for (std::size_t share = 0; share < shares_.size(); ++share) {
    shares_[share].unclaimed.store({boundary(share), boundary(share + 1)},
                                   std::memory_order_release);
  }
  ++job_number_;
  job_number_.notify_all();

  drain(0);
  while (!spin(0, [&] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void WorkerPool::serve(int worker) {
  for (std::uint32_t seen = 0;;) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (!spin(worker, [&] { return job_number_.load(std::memory_order_acquire) != seen; })) {
      if (std::chrono::steady_clock::now() > deadline) job_number_.wait(seen);
    }
    seen = job_number_;
    if (stopping_) return;
    drain(worker);
  }
}

// A worker that arrives late may claim tasks of the next job. That is safe: it reads the job only
// after a claim, and a job cannot end before its claimed tasks are counted.
void WorkerPool::drain(int worker) {
  for (int offset = 0; offset < size(); ++offset) {
    std::size_t finished = 0;
    std::atomic<Range>& unclaimed = shares_[(worker + offset) % size()].unclaimed;
    const bool own = offset == 0;
    for (Range range = unclaimed.load(std::memory_order_relaxed); range.begin < range.end;) {
      const Range rest =
          own ? Range{range.begin + 1, range.end} : Range{range.begin, range.end - 1};
      if (!unclaimed.compare_exchange_weak(range, rest, std::memory_order_acquire)) continue;
      execute(own ? range.begin : rest.end, worker);
      ++finished;
      range = rest;
    }
    if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
  }
}

void WorkerPool::execute(std::size_t index, int worker) {
  try {
    call_(context_, index, worker);
  } catch (...) {
    const std::scoped_lock lock(error_mutex_);
    if (!error_) error_ = std::current_exception();
  }
}

}  // namespace assay
