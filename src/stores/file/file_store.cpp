#include "stores/file/file_store.hpp"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <utility>

#include "base/text.hpp"
#include "stores/file/doorbell.hpp"
#include "stores/file/transactor.hpp"

namespace dlock::detail::file {
namespace {

constexpr std::size_t largest_batch = 256;

/// How often a client that may have claims looks whether the store was removed under it.
constexpr auto removal_check_period = std::chrono::milliseconds(100);

/// Hands batches from the loop to a worker thread, one at a time, and their results back. A stalled
/// disk then delays no loss notice.
class FileStore final : public Store {
 public:
  FileStore(std::string path, const StoreContext& context)
      : context_(context),
        transactor_(std::move(path), context.identity, context.timing.lease),
        doorbell_(context) {}
  FileStore(const FileStore&) = delete;
  FileStore& operator=(const FileStore&) = delete;

  ~FileStore() override {
    {
      const std::scoped_lock lock(mutex_);
      closing_ = true;
      wake_.notify_one();
    }
    if (worker_.joinable()) worker_.join();
  }

  void submit(Request request) override { submitted_.push_back(std::move(request)); }

  void flush() override {
    if (!working_ && !submitted_.empty() && start_worker()) {
      const auto end =
          submitted_.begin() + std::min<std::ptrdiff_t>(std::ssize(submitted_), largest_batch);
      const std::scoped_lock lock(mutex_);
      batch_.assign(submitted_.begin(), end);
      submitted_.erase(submitted_.begin(), end);
      working_ = true;
      wake_.notify_one();
    }
  }

 private:
  bool start_worker() {
    try {
      if (!worker_.joinable()) worker_ = start_thread("dlock-file", [this] { work(); });
    } catch (const std::system_error& error) {
      fail({}, {.kind = Failure::Kind::refused,
                .message = std::string("cannot start a thread: ") + error.what(),
                .unsent = true});
    }
    return worker_.joinable();
  }

  /// Later requests fail too, or they would overtake the repeats of these.
  void fail(const std::vector<Request>& batch, Failure failure) {
    const std::deque<Request> later = std::exchange(submitted_, {});
    const Answer answer = failed(failure);
    for (const Request& request : batch) context_.listener->on_answer(request, answer);
    failure.unsent = true;
    const Answer later_answer = failed(std::move(failure));
    for (const Request& request : later) context_.listener->on_answer(request, later_answer);
  }

  void deliver(const std::vector<Request>& batch, const Transactor::Result& result) {
    working_ = false;
    if (result.failure) {
      fail(batch, *result.failure);
    } else {
      for (std::size_t i = 0; i < batch.size(); ++i) {
        context_.listener->on_answer(batch[i], result.answers[i]);
      }
    }
    for (const LedgerRow& row : result.admitted) {
      if (row.owner.client == context_.identity.client) {
        context_.listener->on_grant(row.id, row.token);
      } else {
        doorbell_.ring(row.owner.client, row.name);
      }
    }
  }

  // On the worker thread.

  void work() {
    Instant last_used = BootClock::now();
    for (;;) {
      // A live claim is renewed within a lease, so after one of silence there is none to watch for.
      const bool watching = BootClock::now() - last_used < context_.timing.lease;
      if (!watching) transactor_.close();
      std::optional<std::vector<Request>> batch = take_batch(watching);
      if (!batch) return;
      if (!batch->empty()) {
        auto result = transactor_.serve(*batch, BootClock::now() + context_.timing.silence_limit());
        last_used = BootClock::now();
        context_.loop->post([this, batch = *std::move(batch), result = std::move(result)] {
          deliver(batch, result);
        });
      }
      if (transactor_.found_removed()) {
        context_.loop->post([this] { context_.listener->on_doubt(Doubt::all_claims); });
      }
    }
  }

  /// Nothing when the store closes; an empty batch when it is time to look for a removal.
  std::optional<std::vector<Request>> take_batch(bool watching) {
    std::unique_lock lock(mutex_);
    const auto woken = [this] { return closing_ || !batch_.empty(); };
    if (watching) {
      wake_.wait_for(lock, removal_check_period, woken);
    } else {
      wake_.wait(lock, woken);
    }
    if (closing_) return std::nullopt;
    return std::exchange(batch_, {});
  }

  StoreContext context_;
  Transactor transactor_;

  // On the loop only.
  Doorbell doorbell_;
  std::deque<Request> submitted_;
  bool working_ = false;
  std::thread worker_;

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable wake_;
  std::vector<Request> batch_;
  bool closing_ = false;
};

}  // namespace

std::unique_ptr<Store> open(const Url& url, const StoreContext& context) {
  static_cast<void>(url.options({}));
  const std::string host = lower_case(url.place());
  std::string path = url.path();
  if ((!host.empty() && host != "localhost") || path.empty()) {
    refuse_url("a file store needs an absolute path, so three slashes: file:///var/lib/dlock");
  }
  return std::make_unique<FileStore>(std::move(path), context);
}

}  // namespace dlock::detail::file
