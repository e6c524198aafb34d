#include "engine/blocking.h"

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <utility>

namespace assay {
namespace {

/// Carries one request's updates from the engine's thread to another.
class Stream {
 public:
  Stream(Engine& engine, Request request)
      : ticket_(engine.submit(std::move(request), [queue = queue_](Update update) {
          const std::scoped_lock lock(queue->mutex);
          queue->updates.push_back(std::move(update));
          queue->filled.notify_one();
        })) {}

  Update drain(const std::function<void(const Update&)>& on_update) {
    Update whole;
    while (!whole.finish) {
      Update piece = next();
      if (on_update) on_update(piece);
      append(whole, std::move(piece));
    }
    return whole;
  }

 private:
  struct Queue {
    std::mutex mutex;
    std::condition_variable filled;
    std::deque<Update> updates;
  };

  Update next() {
    std::unique_lock lock(queue_->mutex);
    queue_->filled.wait(lock, [&] { return !queue_->updates.empty(); });
    Update update = std::move(queue_->updates.front());
    queue_->updates.pop_front();
    return update;
  }

  // The listener of a cancelled request outlives the stream.
  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
  Engine::Ticket ticket_;
};

}  // namespace

Update run_to_end(Engine& engine, Request request,
                  const std::function<void(const Update&)>& on_update) {
  return Stream(engine, std::move(request)).drain(on_update);
}

std::vector<Update> run_all(Engine& engine, std::vector<Request> requests) {
  std::vector<Stream> streams;
  streams.reserve(requests.size());
  for (Request& request : requests) streams.emplace_back(engine, std::move(request));
  std::vector<Update> results;
  results.reserve(streams.size());
  for (Stream& stream : streams) results.push_back(stream.drain({}));
  return results;
}

}  // namespace assay
