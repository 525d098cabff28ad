#include "core/session.hpp"

#include <fmt/core.h>

#include <utility>

#include "base/text.hpp"

namespace dlock::detail {

/// A thread's call to the engine, from the stack of that thread.
class Session::BlockedCaller final : public Caller {
 public:
  explicit BlockedCaller(Loop& loop) : loop_(&loop) {}

  /// Runs `start` on the loop, and waits for the result. Throws the error, if that is one.
  template <class Start>
  Result call(const Start& start) {
    loop_->run_until(std::cref(start), waiter_);
    if (result_.error) throw *result_.error;  // NOLINT(*-throw-by-value-catch-by-reference)
    return std::move(result_);
  }

  void finish(Result result) override {
    result_ = std::move(result);
    loop_->finish(waiter_);
  }

 private:
  Loop* loop_;
  Loop::Waiter waiter_;
  Result result_;
};

std::shared_ptr<Session> Session::open(const StoreOpener& open_store, ClientOptions options) {
  return {new Session(open_store, std::move(options)), [](Session* session) {
            if (!session->inherited()) delete session;
          }};
}

Session::Session(const StoreOpener& open_store, ClientOptions options)
    : timing_(options),
      loop_(std::make_shared<Loop>([this] { return settle(); })),
      engine_(timing_, *this),
      store_(open_store({.loop = loop_,
                         .listener = &engine_,
                         .timing = timing_,
                         .identity = Identity::make(std::move(options.label)),
                         .password = std::move(options.password)})) {
  engine_.attach(*store_);
  if (options.observer) {
    events_ = std::make_unique<EventQueue>(std::move(options.observer), timing_.reply_timeout);
  }
}

Session::~Session() {
  if (loop_->started()) {
    Loop::Waiter closer;
    loop_->run_until(
        [this, &closer] {
          closer_ = &closer;
          close_by_ = BootClock::now() + timing_.reply_timeout;
        },
        closer);
  }
  loop_->stop();
}

Instant Session::settle() {
  const Instant wake_at = engine_.advance();
  if (closer_ == nullptr) return wake_at;
  if (engine_.idle() || BootClock::now() >= close_by_) {
    loop_->finish(*std::exchange(closer_, nullptr));
  }
  return std::min(wake_at, close_by_);
}

void Session::refuse_if_inherited() const {
  if (inherited()) {
    throw Error(Errc::misuse, "this client was made before fork(); make a new Client in the child");
  }
}

Caller::Result Session::call(std::string_view name, Terms terms, Engine::Wish wish,
                             const std::stop_token& cancel) {
  refuse_if_inherited();
  if (events_) events_->prepare();
  const Ticket ticket = ++last_ticket_;
  auto spec = std::make_shared<const ClaimSpec>(
      ClaimSpec{.id = {.ticket = ticket}, .name = std::string(name), .terms = terms});
  const std::stop_callback on_cancel(
      cancel, [this, ticket] { loop_->run([this, ticket] { engine_.cancel(ticket); }); });
  BlockedCaller caller(*loop_);
  return caller.call([&] {
    wish.cancelled = cancel.stop_requested();  // A stop before this task found no claim to cancel.
    engine_.start(std::move(spec), wish, caller);
  });
}

std::optional<Guard> Session::acquire(std::string_view name, Terms terms, Duration wait,
                                      Duration max_hold, const std::stop_token& cancel) {
  Caller::Result result = call(name, terms, {.wait = wait, .max_hold = max_hold}, cancel);
  if (!result.hold) return std::nullopt;
  return Guard(shared_from_this(), std::move(result.hold));
}

std::vector<Holder> Session::holders(std::string_view name, const std::stop_token& cancel) {
  return call(name, {}, {.inspect = true}, cancel).holders;
}

Release Session::release(Hold& hold) {
  if (const auto was_held = hold.let_go(BootClock::now())) {
    BlockedCaller caller(*loop_);
    caller.call([&] { engine_.release(hold.claim().id.ticket, *was_held, &caller); });
  }
  return hold.outcome();
}

void Session::release_in_background(Hold& hold) {
  if (const auto was_held = hold.let_go(BootClock::now())) {
    loop_->run([this, ticket = hold.claim().id.ticket, was_held = *was_held] {
      engine_.release(ticket, was_held, nullptr);
    });
  }
}

std::stop_token Session::stop_token(Hold& hold) {
  notices_.prepare();
  return hold.stop_token();
}

void check_name(std::string_view name) {
  constexpr std::size_t longest = 255;
  if (name.empty() || name.size() > longest) {
    throw Error(Errc::invalid_argument,
                fmt::format("a lock name has 1 to {} bytes, and this one has {}; {}", longest,
                            name.size(), name.empty() ? "give a name" : "shorten or hash it"));
  }
  if (!is_plain(name)) {
    throw Error(Errc::invalid_argument,
                fmt::format("the lock name {} has a control character or is not UTF-8; remove the "
                            "bytes shown as \\xNN",
                            quote(name)));
  }
}

}  // namespace dlock::detail
