#include "core/callback_queue.hpp"

#include <condition_variable>
#include <vector>

#include "core/process.hpp"

namespace dlock::detail {

struct CallbackQueue::Shared {
  void serve() {
    std::vector<CallbackPtr<>> running;
    for (;;) {
      {
        std::unique_lock lock(mutex);
        wake.wait(lock, [this] { return !waiting.empty() || closed; });
        if (waiting.empty()) return;
        running.swap(waiting);
      }
      for (CallbackPtr<>& callback : running) std::exchange(callback, nullptr)->call();
      running.clear();
    }
  }

  std::mutex mutex;  // Guards the rest.
  std::condition_variable wake;
  std::vector<CallbackPtr<>> waiting;
  bool closed = false;
};

CallbackQueue::CallbackQueue() : shared_(std::make_shared<Shared>()) {}

CallbackQueue::~CallbackQueue() {
  const std::scoped_lock lock(shared_->mutex);
  shared_->closed = true;
  shared_->wake.notify_one();
}

void CallbackQueue::prepare() {
  std::call_once(started_, [this] {
    start_thread("dlock-callback", [shared = shared_] { shared->serve(); }).detach();
  });
}

void CallbackQueue::push(CallbackPtr<> callback) {
  const std::scoped_lock lock(shared_->mutex);
  shared_->waiting.push_back(std::move(callback));
  shared_->wake.notify_one();
}

}  // namespace dlock::detail
