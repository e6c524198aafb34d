#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <vector>

#include "engine/engine.h"
#include "server/http.h"

namespace assay {

enum class Delivery : bool { kWhole, kStreamed };

/// The engine requests behind one HTTP request. Their updates pile up here, merged, until they are
/// taken, so the engine never waits for a client. Destroying a job cancels what is left of it.
class Job {
 public:
  struct Progress {
    std::map<int, Update> updates;  ///< By the order of submission.
    bool done = false;              ///< Every request has finished, or one has failed.
  };

  /// `wake` is called when the job is done. A streamed job also calls it at once, and then for the
  /// first update after each take().
  Job(int requests, Delivery delivery, Wake wake);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  void submit(Engine& engine, Request request);

  /// What has happened since the previous call.
  Progress take();

  /// The tokens and alternatives that take() would return.
  std::size_t backlog() const;

 private:
  struct Mailbox;
  std::shared_ptr<Mailbox> mailbox_;  // The engine's listeners may outlive the job.
  std::vector<Engine::Ticket> tickets_;
};

/// Whether the engine gave up on the request.
inline bool has_failed(const Update& update) {
  return update.finish == Finish::kFailed || update.finish == Finish::kCancelled;
}

}  // namespace assay
