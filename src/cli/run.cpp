#include "cli/run.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <dlock/error.hpp>
#include <future>
#include <stop_token>
#include <thread>

#include "base/text.hpp"
#include "base/time.hpp"
#include "cli/guardian.hpp"
#include "cli/poll.hpp"
#include "cli/reentry.hpp"
#include "cli/reporter.hpp"
#include "cli/signals.hpp"
#include "cli/terminal.hpp"

namespace dlock::cli {
namespace {

using namespace std::chrono_literals;
using detail::BootClock;
using detail::Duration;
using detail::Instant;

/// The right to run the command: a guard of our own, or the token of an enclosing `dlock run`.
struct Grant {
  Token token;
  std::optional<Guard> guard{};
};

/// How a run ended. With neither an ending nor a signal, the lock was busy.
struct Outcome {
  std::optional<Ending> ending;
  std::optional<int> signal;  ///< The one that ended the wait.
  bool control_c = false;     ///< It was pressed at the terminal.
};

std::chrono::milliseconds notice_for(const RunArguments& arguments) {
  return arguments.client.lease / 6;
}

/// One `dlock run`, for as long as its client is open.
class Run {
 public:
  Run(const RunArguments& arguments, Reporter& reporter)
      : arguments_(&arguments),
        reporter_(&reporter),
        notice_(notice_for(arguments)),
        client_(arguments.store, client_options()),
        mutex_(client_.mutex(arguments.name, arguments.lock)),
        guardian_(arguments.command, notice_) {}

  Outcome carry_out() {
    grant_ = wait_for_lock();
    if (grant_ && !outcome_.signal) outcome_.ending = supervise(*grant_);
    if (grant_ && grant_->guard) grant_->guard->release();
    return outcome_;
  }

 private:
  ClientOptions client_options() {
    ClientOptions options = arguments_->client;
    options.notice = notice_for(*arguments_);
    options.observer = [this](const Event& event) {
      reporter_->observe(event);
      if (event.kind == Event::Kind::waiting) wakeup_.ring();
    };
    return options;
  }

  std::optional<Grant> obtain(const std::stop_token& cancel) {
    if (const auto token = enclosing_hold(client_, arguments_->name, cancel))
      return Grant{.token = *token};
    std::optional<Guard> guard = mutex_.try_acquire(arguments_->wait, cancel);
    if (!guard) return std::nullopt;
    const Token token = guard->token();
    return Grant{.token = token, .guard = std::move(guard)};
  }

  /// Another thread waits for the lock, while this one answers signals.
  std::optional<Grant> wait_for_lock() {
    std::packaged_task<std::optional<Grant>(std::stop_token)> task(
        [this](const std::stop_token& cancel) { return obtain(cancel); });
    auto result = task.get_future();
    std::jthread waiter([this, &task](const std::stop_token& cancel) {
      task(cancel);
      wakeup_.ring();
    });

    Poll poll({signals_.descriptor(), wakeup_.descriptor()});
    bool explain = arguments_->verbose || ::isatty(STDERR_FILENO) != 0;
    while (result.wait_for(0s) != std::future_status::ready) {
      if (reporter_->waited() && std::exchange(explain, false))
        say_who_holds(client_, arguments_->name);
      poll.wait_until(detail::never);
      wakeup_.clear();
      while (const auto signal = next_signal()) {
        if (signal->number == SIGWINCH) continue;
        outcome_.signal = signal->number;
        waiter.request_stop();
      }
    }
    waiter.join();
    if (outcome_.signal) return std::nullopt;  // If it was granted meanwhile, it is let go here.
    return result.get();
  }

  Ending supervise(const Grant& grant) {
    // After re-entry the enclosing guardian watches the lock, which leaves --max-hold to ours.
    const auto max_hold = arguments_->lock.max_hold;
    const Instant cap = max_hold ? BootClock::now() + *max_hold + notice_ : detail::never;
    const auto valid_until = [&] {
      const Instant now = BootClock::now();  // Read first, so that a pause can only err early.
      return grant.guard ? now + grant.guard->valid_for() : cap;
    };
    const std::stop_token lost = grant.guard ? grant.guard->stop_token() : std::stop_token();
    const std::stop_callback on_loss(lost, [this] { wakeup_.ring(); });
    Poll poll({signals_.descriptor(), wakeup_.descriptor(), guardian_.descriptor()});

    guardian_.start(variables_for(arguments_->name, grant.token, grant.guard.has_value()),
                    valid_until());
    for (;;) {
      wakeup_.clear();
      while (const auto signal = next_signal()) guardian_.pass_on(*signal);
      const Instant deadline = valid_until();
      lost.stop_requested() ? guardian_.stop() : guardian_.extend(deadline);
      if (const auto ending = guardian_.ending()) return *ending;
      // Look more often as the guardian's notice nears, so that a late renewal still reaches it.
      const Instant now = BootClock::now();
      const Duration to_notice = deadline - notice_ - now;
      poll.wait_until(now + (to_notice > 0s ? std::clamp<Duration>(to_notice / 2, 1ms, notice_ / 2)
                                            : notice_ / 8));
    }
  }

  std::optional<Signals::Received> next_signal() {
    const auto signal = signals_.next();
    if (signal && signal->number == SIGINT && signal->from_terminal) outcome_.control_c = true;
    return signal;
  }

  const RunArguments* arguments_;
  Reporter* reporter_;
  Duration notice_;
  Outcome outcome_;
  Signals signals_;
  Wakeup wakeup_;
  Client client_;
  Mutex mutex_;
  std::optional<Grant> grant_;  // Before the guardian: whatever happens, the tree goes first.
  Guardian guardian_;
};

int conclude(const RunArguments& arguments, const Ending& ending, const Reporter& reporter) {
  if (ending.survivors)
    say("the command left processes of another user, which could not be stopped");
  // A lease that ran out only after the command was gone did no harm. When the store dropped the
  // claim is not known.
  const std::optional<Event>& loss = reporter.loss();
  if (!ending.cut_short && !(loss && loss->error == Errc::claim_dropped)) return ending.exit_code;
  reporter.say_warnings();
  const std::string cause =
      loss ? loss->message : fmt::format("the time for {} ran out", detail::quote(arguments.name));
  say(cause + (ending.cut_short ? "; the command was stopped" : "; the command had already ended"));
  return exit_code::lost;
}

}  // namespace

int run(const RunArguments& arguments) {
  Reporter reporter(arguments.verbose);
  const Terminal terminal;
  const Outcome outcome = Run(arguments, reporter).carry_out();
  terminal.take_back(outcome.ending && outcome.ending->cut_short);

  const bool interrupted = outcome.ending ? outcome.ending->interrupted : outcome.signal == SIGINT;
  if (interrupted && outcome.control_c) die_of_interrupt();
  if (outcome.ending) return conclude(arguments, *outcome.ending, reporter);
  if (outcome.signal) return exit_code::of_signal(*outcome.signal);
  // With -E 0 a busy lock is a success, and cron should have nothing to mail.
  if (arguments.busy_exit_code != 0 || arguments.verbose) {
    say(fmt::format("{} is busy; try again later, or wait longer with --wait",
                    detail::quote(arguments.name)));
  }
  return arguments.busy_exit_code;
}

}  // namespace dlock::cli
