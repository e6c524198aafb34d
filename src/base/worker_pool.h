#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "base/memory.h"

namespace assay {

/// Persistent threads for fork-join work. They spin briefly between jobs, which follow each other
/// within microseconds during a forward pass, and sleep when none comes.
class WorkerPool {
 public:
  /// The calling thread of each job counts as one of `threads`.
  explicit WorkerPool(int threads);
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  ~WorkerPool();

  int size() const { return static_cast<int>(shares_.size()); }

  /// Calls `task(index, worker)` for each index below `count`, and rethrows the first exception.
  /// A worker walks its own contiguous share upwards, then takes from the far end of the others',
  /// so memory is read in streams and a descheduled thread holds nobody up. One job at a time.
  template <class Task>
  void for_each(std::size_t count, const Task& task) {
    run(count, &task, [](const void* context, std::size_t index, int worker) {
      (*static_cast<const Task*>(context))(index, worker);
    });
  }

  /// Names memory that a job will soon read from end to end. Workers that have to wait before then
  /// fetch the start of their shares of it. Only a hint: the memory need not stay valid.
  void foresee(std::span<const std::byte> memory);

 private:
  using Call = void (*)(const void* context, std::size_t index, int worker);

  struct Range {
    std::uint32_t begin;
    std::uint32_t end;
  };
  struct alignas(kCacheLine) Share {
    alignas(sizeof(Range)) std::atomic<Range> unclaimed;
  };
  /// The foreseen memory that one worker has yet to fetch.
  struct alignas(kCacheLine) Fetching {
    const std::byte* memory = nullptr;
    const std::byte* next = nullptr;
    const std::byte* end = nullptr;
  };

  void run(std::size_t count, const void* context, Call call);
  void stop();
  void serve(int worker);
  template <class Done>
  bool spin(int worker, const Done& done);
  bool fetch_foreseen(int worker);
  void drain(int worker);
  void execute(std::size_t index, int worker);

  std::vector<Share> shares_;
  std::vector<Fetching> fetching_;
  int callers_cpu_ = -1;
  alignas(kCacheLine) std::atomic<std::uint32_t> job_number_ = 0;
  const void* context_ = nullptr;
  Call call_ = nullptr;
  std::atomic<const std::byte*> foreseen_ = nullptr;
  std::atomic<std::size_t> foreseen_share_ = 0;  ///< Bytes.
  std::atomic<bool> stopping_ = false;
  alignas(kCacheLine) std::atomic<std::size_t> unfinished_ = 0;
  alignas(kCacheLine) std::mutex error_mutex_;
  std::exception_ptr error_;
  std::vector<std::jthread> threads_;
};

}  // namespace assay
