#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/task.h"

namespace assay {

/// All that other threads share with the engine's.
class Inbox {
 public:
  struct Mail {
    std::vector<std::unique_ptr<Task>> submitted;
    std::vector<TaskId> cancelled;
    bool closed = false;  ///< Stays set.
  };

  TaskId submit(std::unique_ptr<Task> task);
  void cancel(TaskId id);
  void close();

  /// Sleeps until there is mail.
  void wait();
  Mail take();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  Mail mail_;
  TaskId last_id_ = 0;
};

}  // namespace assay
