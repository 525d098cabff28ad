#include "cli/term.hpp"

#include <unistd.h>

#include <algorithm>
#include <stop_token>
#include <thread>

#include "base/time.hpp"
#include "cli/guardian.hpp"
#include "cli/locks.hpp"
#include "cli/poll.hpp"

namespace dlock::cli {
namespace {

using namespace std::chrono_literals;
using detail::BootClock;
using detail::Duration;
using detail::Instant;

class Term {
 public:
  Term(const Arguments& arguments, Signals& signals, Reporter& reporter)
      : arguments_(&arguments),
        signals_(&signals),
        reporter_(&reporter),
        locks_(arguments, [this](std::size_t store) { return client_options(store); }),
        guardian_(std::in_place, arguments.command) {}

  Outcome serve() {
    Poll poll({signals_->descriptor(), wakeup_.descriptor()});
    std::jthread attendant([&](const std::stop_token& done) { attend_wait(poll, done); });
    const auto work = [&](const Grant& grant) {
      attendant = {};
      if (!outcome_.signal) outcome_.ending = supervise(grant);
      return outcome_.ending && outcome_.ending->exit_code == 0 && !outcome_.ending->cut_short;
    };
    try {
      const Locks::Result result = locks_.hold(work, cancel_.get_token());
      attendant = {};
      outcome_.skipped = result == Locks::Result::skipped;
    } catch (const Error& error) {
      attendant = {};
      if (!outcome_.ending && !outcome_.signal) throw;
      if (outcome_.ending) outcome_.problem = error;
    }
    return outcome_;
  }

 private:
  ClientOptions client_options(std::size_t store) {
    ClientOptions options = arguments_->client;
    options.observer = [this, store](const Event& event) {
      reporter_->observe(event, store);
      if (event.kind == Event::Kind::waiting) wakeup_.ring();
    };
    return options;
  }

  /// On a thread of its own while the main one waits for the locks: answers signals, and explains.
  void attend_wait(Poll& poll, const std::stop_token& done) {
    const std::stop_callback on_done(done, [this] { wakeup_.ring(); });
    const bool explain = arguments_->verbose || ::isatty(STDERR_FILENO) != 0;
    for (;;) {
      wakeup_.clear();
      while (const auto signal = next_signal()) {
        if (signal->number == SIGWINCH) continue;
        outcome_.signal = signal->number;
        cancel_.request_stop();
      }
      if (done.stop_requested()) return;
      while (const auto wait = explain ? reporter_->next_wait() : std::nullopt) {
        say_who_holds(locks_.client(wait->store), wait->name, done);
      }
      poll.wait_until(detail::never);
    }
  }

  Ending supervise(const Grant& grant) {
    try {
      return run_command(grant);
    } catch (...) {
      guardian_.reset();  // Whatever happens, the tree goes before the locks.
      throw;
    }
  }

  Ending run_command(const Grant& grant) {
    Guardian& guardian = *guardian_;  // NOLINT(bugprone-unchecked-optional-access)
    const Duration notice = grant.guard ? grant.guard->notice() : arguments_->client.lease / 6;
    // After re-entry the enclosing guardian watches the lock, which leaves --max-hold to ours.
    const auto max_hold = arguments_->lock.max_hold;
    const Instant cap = max_hold ? BootClock::now() + *max_hold + notice : detail::never;
    const auto valid_until = [&] {
      const Instant now = BootClock::now();  // Read first, so that a pause can only err early.
      return grant.guard ? now + grant.guard->valid_for() : cap;
    };
    const std::stop_token lost = grant.guard ? grant.guard->stop_token() : std::stop_token();
    const std::stop_callback on_loss(lost, [this] { wakeup_.ring(); });
    Poll poll({signals_->descriptor(), wakeup_.descriptor(), guardian.descriptor()});

    guardian.start(grant.variables, valid_until(), notice);
    for (;;) {
      wakeup_.clear();
      while (const auto signal = next_signal()) guardian.pass_on(*signal);
      const Instant deadline = valid_until();
      lost.stop_requested() ? guardian.stop() : guardian.extend(deadline);
      if (const auto ending = guardian.ending()) return *ending;
      // Look more often as the guardian's notice nears, so that a late renewal still reaches it.
      const Instant now = BootClock::now();
      const Duration to_notice = deadline - notice - now;
      poll.wait_until(now + (to_notice > 0s ? std::clamp<Duration>(to_notice / 2, 1ms, notice / 2)
                                            : notice / 8));
    }
  }

  std::optional<Signals::Received> next_signal() {
    const auto signal = signals_->next();
    if (!signal) return std::nullopt;
    const int number = signal->number;
    if (number == SIGINT && signal->from_terminal) outcome_.control_c = true;
    if (number == SIGINT || number == SIGTERM || number == SIGQUIT) outcome_.told_to_end = true;
    return signal;
  }

  const Arguments* arguments_;
  Signals* signals_;
  Reporter* reporter_;
  Outcome outcome_;
  Wakeup wakeup_;
  std::stop_source cancel_;
  Locks locks_;
  std::optional<Guardian> guardian_;
};

}  // namespace

Outcome serve_term(const Arguments& arguments, Signals& signals, Reporter& reporter) {
  return Term(arguments, signals, reporter).serve();
}

}  // namespace dlock::cli
