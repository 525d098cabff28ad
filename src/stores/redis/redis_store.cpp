#include "stores/redis/redis_store.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "base/text.hpp"
#include "stores/redis/connection.hpp"
#include "stores/redis/errors.hpp"
#include "stores/redis/protocol.hpp"
#include "stores/redis/subscriber.hpp"

namespace dlock::detail::redis {
namespace {

using namespace std::chrono_literals;

/// A script blocks the server, and one of this size does so for about a millisecond.
constexpr std::size_t largest_batch = 128;
/// With this many calls unanswered, further requests gather into the next. Fewer would make a
/// release that nobody awaits delay the acquisition behind it.
constexpr std::size_t most_calls_in_flight = 3;

/// How long each request gets a call of its own after a whole batch was refused. That is far longer
/// than the core takes to repeat them.
constexpr auto unmerged_for = 1s;

/// How often the first waiter for a name asks, when it expects to be told, and when it does not.
constexpr auto slow_poll = 1s;
constexpr auto fast_poll = 50ms;

/// Sends all of a client's requests down one connection, as calls of one script.
class RedisStore final : public Store, private Connection::Handler {
 public:
  RedisStore(Settings settings, StoreContext context)
      : context_(std::move(context)),
        settings_(std::move(settings)),
        protocol_(context_, settings_),
        connection_(context_, settings_, *this),
        subscriber_(context_, settings_, protocol_) {}

  void submit(Request request) override { submitted_.push_back(std::move(request)); }

  void flush() override {
    if (submitted_.empty()) return;
    connection_.open();
    while (connection_.ready() && !submitted_.empty() && calls_.size() < most_calls_in_flight) {
      const Instant now = BootClock::now();
      const std::size_t room = now < merge_from_ ? 1 : largest_batch;
      auto end = submitted_.begin();
      for (std::size_t weight = 0; weight < room && end != submitted_.end(); ++end) {
        weight += weight_of(end->verb);
      }
      Call call{
          .sent_at = now,
          .requests = {std::make_move_iterator(submitted_.begin()), std::make_move_iterator(end)}};
      submitted_.erase(submitted_.begin(), end);
      connection_.send(protocol_.encode(call.requests, !std::exchange(script_sent_, true)));
      calls_.push_back(std::move(call));
    }
  }

 private:
  struct Call {
    Instant sent_at;
    std::vector<Request> requests;
  };

  void on_ready() override {
    script_sent_ = false;
    connection_.send(command({"INFO", "memory"}));
    awaits_info_ = true;
  }

  [[nodiscard]] bool awaiting() const override { return awaits_info_ || !calls_.empty(); }

  void on_reply(Reply reply) override {
    if (reply.is_error() && bars_connection(reply.text())) {
      start_afresh(explain_error(settings_.server, reply.text()));
    } else if (std::exchange(awaits_info_, false)) {
      if (!reply.is_error()) warn_of_eviction(reply.text());
    } else if (calls_.empty()) {
      throw BadReply("a reply came that nobody asked for");
    } else if (reply.is_error()) {
      on_call_failed(reply.text());
    } else {
      answer(reply);
    }
  }

  void on_call_failed(std::string_view error) {
    Failure failure = error.starts_with("NOSCRIPT")
                          ? Failure{.message = "Redis forgot the lock script"}
                          : explain_error(settings_.server, error);
    if (failure.kind != Failure::Kind::refused) {
      start_afresh(std::move(failure));
    } else if (calls_.front().requests.size() > 1) {
      // One forbidden key fails a whole call, and the error does not say whose it is.
      merge_from_ = BootClock::now() + unmerged_for;
      failure.kind = Failure::Kind::interrupted;
      start_afresh(std::move(failure));
    } else {
      const Request request = std::move(calls_.front().requests.front());
      calls_.pop_front();
      script_sent_ = false;  // This may have been the call that carried it.
      context_.listener->on_answer(request, failed(std::move(failure)));
    }
  }

  /// Fails every request, so that none overtakes the repeat of an earlier one.
  void start_afresh(Failure failure) {
    connection_.close();
    on_closed(std::move(failure));
  }

  void answer(Reply reply) {
    // All are decoded before any is passed on, so that a bad reply fails its whole call.
    const std::vector<Request>& requests = calls_.front().requests;
    if (reply.size() != 2 * requests.size()) throw BadReply("a reply has the wrong length");
    verdicts_.clear();
    for (const Request& request : requests) {
      verdicts_.push_back(protocol_.decode(reply, verdicts_.size(), request));
    }
    const Call call = std::move(calls_.front());
    calls_.pop_front();
    for (std::size_t i = 0; i < verdicts_.size(); ++i) {
      const Request& request = call.requests[i];
      Answer& answer = verdicts_[i].answer;
      answer.safe_from = call.sent_at;
      if (answer.status == Status::queued && request.verb != Verb::withdraw) {
        answer.check_at = start_waiting(request.claim->name, verdicts_[i]);
      }
      context_.listener->on_answer(request, std::move(answer));
    }
  }

  /// Returns when to check.
  Instant start_waiting(const std::string& name, const Verdict& verdict) {
    const Instant now = BootClock::now();
    subscriber_.on_waiting(name, verdict.blocker, now);
    const bool told = subscriber_.listening() && verdict.blocker != Blocker::silent;
    return std::min(next_tick(now, told ? slow_poll : fast_poll), after(now, verdict.blocked_for));
  }

  void on_closed(Failure failure) override {
    awaits_info_ = false;
    const std::deque<Call> sent = std::exchange(calls_, {});
    const std::deque<Request> unsent = std::exchange(submitted_, {});
    const Answer in_doubt = failed(failure);
    for (const Call& call : sent) {
      for (const Request& request : call.requests) context_.listener->on_answer(request, in_doubt);
    }
    failure.unsent = true;
    const Answer not_tried = failed(std::move(failure));
    for (const Request& request : unsent) context_.listener->on_answer(request, not_tried);
  }

  void warn_of_eviction(std::string_view info) {
    for (std::string_view line : split(info, '\n')) {
      if (take_until(line, ':') != "maxmemory_policy") continue;
      const std::string_view policy = trim(line);
      if (std::exchange(eviction_policy_, policy) == policy || policy == "noeviction") return;
      context_.listener->on_warning(
          {}, fmt::format("Redis at {} has maxmemory-policy {}, and so drops held locks when its "
                          "memory is full; set it to noeviction, or keep locks on another server",
                          settings_.server.text(), printable(policy)));
    }
  }

  StoreContext context_;
  Settings settings_;
  Protocol protocol_;
  Connection connection_;
  Subscriber subscriber_;
  std::deque<Request> submitted_;
  std::deque<Call> calls_;
  std::vector<Verdict> verdicts_;
  std::string eviction_policy_;
  Instant merge_from_{};
  bool script_sent_ = false;
  bool awaits_info_ = false;
};

}  // namespace

std::unique_ptr<Store> open(const Url& url, const StoreContext& context) {
  return std::make_unique<RedisStore>(Settings(url, context.password), context);
}

}  // namespace dlock::detail::redis
