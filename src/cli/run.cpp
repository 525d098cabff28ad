#include "cli/run.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "cli/term.hpp"
#include "cli/terminal.hpp"

namespace dlock::cli {
namespace {

std::string subject(const Arguments& arguments) {
  const std::string first = detail::quote(arguments.names.front());
  return arguments.names.size() == 1 ? first : first + " or a lock beside it";
}

std::string why_lost(const Arguments& arguments, const Reporter& reporter) {
  const std::optional<Event>& loss = reporter.loss();
  return loss ? loss->message : fmt::format("the time for {} ran out", subject(arguments));
}

int conclude(const Arguments& arguments, const Ending& ending, const Reporter& reporter) {
  // A lease that ran out only after the command was gone did no harm. When the store dropped the
  // claim is not known.
  const std::optional<Event>& loss = reporter.loss();
  if (!ending.cut_short && !(loss && loss->error == Errc::claim_dropped)) return ending.exit_code;
  reporter.say_warnings();
  say(why_lost(arguments, reporter) +
      (ending.cut_short ? "; the command was stopped" : "; the command had already ended"));
  return exit_code::lost;
}

int conclude(const Arguments& arguments, const Outcome& outcome, const Reporter& reporter) {
  if (outcome.problem) {
    say(outcome.problem->what());
    return reporter.loss() ? exit_code::lost : exit_code::store_failed;
  }
  if (outcome.ending) return conclude(arguments, *outcome.ending, reporter);
  if (outcome.signal) return exit_code::of_signal(*outcome.signal);
  if (outcome.skipped) {
    if (arguments.verbose) say(fmt::format("skipped {}: it has been done", subject(arguments)));
    return 0;
  }
  // With -E 0 a busy lock is a success, and cron should have nothing to mail.
  if (arguments.busy_exit_code != 0 || arguments.verbose) {
    say(fmt::format("{} is busy; try again later, or wait longer with --wait", subject(arguments)));
  }
  return arguments.busy_exit_code;
}

}  // namespace

int run(Arguments arguments) {
  const Terminal terminal;
  Signals signals;
  for (;;) {
    Reporter reporter(arguments.verbose);
    const Outcome outcome = serve_term(arguments, signals, reporter);
    const Ending ending = outcome.ending.value_or(Ending());
    terminal.take_back(ending.cut_short);
    if (ending.survivors) {
      say("the command left processes of another user, which could not be stopped");
    }
    if (outcome.control_c && (ending.interrupted || outcome.signal == SIGINT)) die_of_interrupt();

    // Not with survivors: a second command would run beside them.
    const bool deposed = ending.cut_short && !ending.survivors && !outcome.told_to_end;
    if (arguments.subcommand != Subcommand::lead || !deposed) {
      return conclude(arguments, outcome, reporter);
    }
    say(why_lost(arguments, reporter) + "; the command was stopped, and dlock stands again");
    // Each term has a new client, for which the outage that ended the last is a first contact.
    arguments.client.connect_timeout = std::chrono::hours(24);
  }
}

}  // namespace dlock::cli
