#include "base/worker_pool.h"

#include <gtest/gtest.h>
#include <pthread.h>

#include <algorithm>
#include <ctime>
#include <latch>
#include <stdexcept>

namespace assay {
namespace {

using namespace std::chrono_literals;

void expect_each_index_once(WorkerPool& pool, std::size_t count) {
  std::vector<int> visits(count);
  std::vector<std::atomic<bool>> busy(pool.size());
  pool.for_each(count, [&](std::size_t index, int worker) {
    EXPECT_FALSE(busy.at(worker).exchange(true)) << "two threads are worker " << worker;
    ++visits.at(index);
    busy[worker] = false;
  });
  EXPECT_EQ(std::ranges::count(visits, 1), count);
}

/// Returns only if every thread of the pool takes part.
void meet(WorkerPool& pool) {
  std::latch everyone(pool.size());
  pool.for_each(pool.size(), [&](std::size_t, int) { everyone.arrive_and_wait(); });
}

TEST(WorkerPool, RunsEachIndexOnce) {
  const int oversubscribed = 2 * static_cast<int>(std::thread::hardware_concurrency()) + 5;
  for (const int threads : {1, 2, 3, oversubscribed}) {
    WorkerPool pool(threads);
    EXPECT_EQ(pool.size(), threads);
    for (const std::size_t count : {0, 1, 2, 3, 7, 64, 10'007}) expect_each_index_once(pool, count);
  }
}

TEST(WorkerPool, KeepsBackToBackJobsApart) {
  WorkerPool pool(3);
  for (int job = 0; job < 50'000 && !HasFailure(); ++job) expect_each_index_once(pool, job % 11);
}

TEST(WorkerPool, OthersTakeOverTheShareOfAStuckWorker) {
  WorkerPool pool(2);
  std::latch rest(99);
  std::atomic<int> finished = 0;
  pool.for_each(100, [&](std::size_t index, int) {
    index == 0 ? rest.wait() : rest.count_down();
    ++finished;
  });
  EXPECT_EQ(finished, 100);
}

TEST(WorkerPool, RethrowsAndStaysUsable) {
  for (const int threads : {1, 4}) {
    WorkerPool pool(threads);
    std::latch everyone(threads);
    const auto task = [&](std::size_t, int) {
      everyone.arrive_and_wait();
      throw std::out_of_range("task");
    };
    EXPECT_THROW(pool.for_each(threads, task), std::out_of_range);
    expect_each_index_once(pool, 100);
  }
}

TEST(WorkerPool, SleepsWhenIdleAndWakesForWork) {
  WorkerPool pool(4);
  meet(pool);
  std::this_thread::sleep_for(50ms);
  const std::clock_t start = std::clock();
  std::this_thread::sleep_for(200ms);
  EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 50);
  meet(pool);
}

TEST(WorkerPool, WorkersKeepOffTheCallersCpu) {
  const auto allowed_cpus = [] {
    cpu_set_t cpus;
    EXPECT_EQ(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    return CPU_COUNT(&cpus);
  };
  const int all = allowed_cpus();
  for (const int threads : {2, all + 1}) {
    WorkerPool pool(threads);
    std::latch everyone(threads);
    pool.for_each(threads, [&](std::size_t, int worker) {
      EXPECT_EQ(allowed_cpus(), worker == 0 || threads > all ? all : all - 1);
      everyone.arrive_and_wait();
    });
  }
}

TEST(WorkerPool, ForeseenMemoryMayBeFreed) {
  WorkerPool pool(3);
  for (const std::size_t bytes : {0, 1, 1000, 4 << 20}) {
    pool.foresee(std::vector<std::byte>(bytes));
    meet(pool);
    expect_each_index_once(pool, 100);
  }
}

TEST(WorkerPool, EndsWhileStartingSpinningOrAsleep) {
  for (int round = 0; round < 90; ++round) {
    WorkerPool pool(3);
    if (round % 3 > 0) expect_each_index_once(pool, 10);
    if (round % 3 > 1) std::this_thread::sleep_for(2ms);
  }
}

TEST(WorkerPool, ThrowsIfOnlySomeThreadsCanStart) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer overrides the default thread attributes";
#endif
  // Guard pages take address space alone, and it holds only a few of this size.
  pthread_attr_t usual, huge;
  ASSERT_EQ(pthread_getattr_default_np(&usual), 0);
  ASSERT_EQ(pthread_getattr_default_np(&huge), 0);
  ASSERT_EQ(pthread_attr_setguardsize(&huge, std::size_t{1} << 44), 0);
  ASSERT_EQ(pthread_setattr_default_np(&huge), 0);
  EXPECT_THROW(WorkerPool(64), std::runtime_error);
  ASSERT_EQ(pthread_setattr_default_np(&usual), 0);
}

}  // namespace
}  // namespace assay
