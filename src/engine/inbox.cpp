#include "engine/inbox.h"

#include <utility>

namespace assay {

TaskId Inbox::submit(std::unique_ptr<Task> task) {
  const std::scoped_lock lock(mutex_);
  task->id = ++last_id_;
  mail_.submitted.push_back(std::move(task));
  changed_.notify_one();
  return last_id_;
}

void Inbox::cancel(TaskId id) {
  const std::scoped_lock lock(mutex_);
  mail_.cancelled.push_back(id);
  changed_.notify_one();
}

void Inbox::close() {
  const std::scoped_lock lock(mutex_);
  mail_.closed = true;
  changed_.notify_one();
}

void Inbox::wait() {
  std::unique_lock lock(mutex_);
  changed_.wait(
      lock, [&] { return !mail_.submitted.empty() || !mail_.cancelled.empty() || mail_.closed; });
}

Inbox::Mail Inbox::take() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(mail_, {.closed = mail_.closed});
}

}  // namespace assay
