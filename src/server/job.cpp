#include "server/job.h"

#include <mutex>
#include <utility>

namespace assay {
namespace {

std::size_t count_candidates(const std::vector<ScoredToken>& tokens) {
  return tokens.empty() ? 0 : tokens.size() * (1 + tokens.front().alternatives.size());
}

}  // namespace

struct Job::Mailbox {
  std::mutex mutex;
  Wake wake;  // Empty once the job is gone.
  Delivery delivery = Delivery::kWhole;
  int unfinished = 0;
  Progress progress;
  std::size_t backlog = 0;
  bool announced = false;

  void receive(int index, Update update) {
    const std::scoped_lock lock(mutex);
    if (!wake || progress.done) return;
    if (update.finish) progress.done = --unfinished == 0 || has_failed(update);
    backlog += count_candidates(update.prompt_scores) + count_candidates(update.tokens);
    append(progress.updates[index], std::move(update));
    announce();
  }

  void announce() {
    const bool wanted = progress.done || delivery == Delivery::kStreamed;
    if (wanted && !std::exchange(announced, true)) wake();
  }
};

Job::Job(int requests, Delivery delivery, Wake wake) : mailbox_(std::make_shared<Mailbox>()) {
  mailbox_->wake = std::move(wake);
  mailbox_->delivery = delivery;
  mailbox_->unfinished = requests;
  mailbox_->announce();
}

Job::~Job() {
  const std::scoped_lock lock(mailbox_->mutex);
  mailbox_->wake = nullptr;
}

void Job::submit(Engine& engine, Request request) {
  auto listener = [mailbox = mailbox_, index = static_cast<int>(tickets_.size())](Update update) {
    mailbox->receive(index, std::move(update));
  };
  tickets_.push_back(engine.submit(std::move(request), std::move(listener)));
}

Job::Progress Job::take() {
  const std::scoped_lock lock(mailbox_->mutex);
  mailbox_->announced = false;
  mailbox_->backlog = 0;
  return {std::exchange(mailbox_->progress.updates, {}), mailbox_->progress.done};
}

std::size_t Job::backlog() const {
  const std::scoped_lock lock(mailbox_->mutex);
  return mailbox_->backlog;
}

}  // namespace assay
