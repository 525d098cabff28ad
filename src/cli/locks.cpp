#include "cli/locks.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "cli/reentry.hpp"

namespace dlock::cli {
namespace {

constexpr std::string_view exclusive = "exclusive";

/// Keeps a run from being recorded.
struct CommandFailed : std::exception {};

std::string mode_of(const Arguments& arguments) {
  if (arguments.limit) return fmt::format("limit={}", *arguments.limit);
  return std::string(arguments.shared ? "shared" : exclusive);
}

Lock lock_for(const Client& client, const std::string& name, const Arguments& arguments) {
  if (arguments.limit) return client.semaphore(name, *arguments.limit, arguments.lock);
  if (arguments.shared) return client.shared_mutex(name, arguments.lock).shared();
  return client.mutex(name, arguments.lock);
}

}  // namespace

Locks::Locks(const Arguments& arguments, const std::function<ClientOptions(std::size_t)>& options)
    : arguments_(&arguments), mode_(mode_of(arguments)) {
  for (const std::string& url : arguments.stores)
    clients_.emplace_back(url, options(clients_.size()));
  for (const std::string& name : arguments.names) {
    for (const Client& client : clients_) locks_.push_back(lock_for(client, name, arguments));
  }
  const MultiLock refuses_repeats(locks_);
  if (!arguments.keep) return;
  std::vector<Mutex> mutexes;
  mutexes.reserve(clients_.size());
  for (const Client& client : clients_) {
    mutexes.push_back(client.mutex(arguments.names.front(), arguments.lock));
  }
  once_.emplace(mutexes, *arguments.keep);
}

Locks::Result Locks::hold(const Work& work, const std::stop_token& cancel) const {
  return once_ ? hold_once(*once_, work, cancel) : hold_all(work, cancel);
}

Locks::Result Locks::hold_all(const Work& work, const std::stop_token& cancel) const {
  const std::vector<Token> tokens = reentered(cancel);
  std::vector<Lock> missing;
  for (std::size_t i = 0; i < locks_.size(); ++i) {
    if (tokens[i] == Token()) missing.push_back(locks_[i]);
  }
  if (missing.empty()) {
    work(grant(nullptr, tokens));
    return Result::held;
  }
  std::optional<Guard> guard = MultiLock(missing).try_acquire(arguments_->wait, cancel);
  if (!guard) return Result::busy;
  work(grant(&*guard, tokens));
  guard->release();
  return Result::held;
}

Locks::Result Locks::hold_once(const Once& once, const Work& work,
                               const std::stop_token& cancel) const {
  const std::vector<Token> tokens = reentered(cancel);
  const auto job = [&](const Guard& guard) {
    if (!work(grant(&guard, tokens))) throw CommandFailed();
    return std::string();
  };
  try {
    const auto result = once.try_run(arguments_->wait, job, cancel);
    if (!result) return Result::busy;
    return result->ran ? Result::held : Result::skipped;
  } catch (const CommandFailed&) {
    return Result::held;
  }
}

/// For each lock, the token under which an enclosing dlock holds it, or none.
std::vector<Token> Locks::reentered(const std::stop_token& cancel) const {
  std::vector<Token> tokens(locks_.size());
  for (std::size_t i = 0; i < locks_.size(); ++i) {
    const auto hold = enclosing_hold(clients_[i % clients_.size()], locks_[i].name(), cancel);
    if (!hold) continue;
    const std::string name = detail::quote(locks_[i].name());
    if (arguments_->subcommand != Subcommand::run) {
      refuse_usage(
          fmt::format("an enclosing dlock holds {}, and only dlock run can re-enter; use "
                      "another name here",
                      name));
    }
    if (hold->mode != exclusive && hold->mode != mode_) {
      refuse_usage(
          fmt::format("an enclosing dlock holds {} as {}, so asking for {} would wait for "
                      "ever; make the outer one exclusive, or give both the same options",
                      name, detail::quote(hold->mode), detail::quote(mode_)));
    }
    tokens[i] = hold->token;
  }
  return tokens;
}

/// The members of `guard` fill the gaps in `tokens`.
Grant Locks::grant(const Guard* guard, std::vector<Token> tokens) const {
  const std::span<const Guard> own = guard != nullptr ? guard->members() : std::span<const Guard>();
  std::string all;
  auto next = own.begin();
  for (Token& token : tokens) {
    if (token == Token()) token = (next++)->token();
    all += fmt::format("{}{}", all.empty() ? "" : " ", token.value());
  }
  return {.guard = guard,
          .variables = {"DLOCK_NAME=" + arguments_->names.front(),
                        fmt::format("DLOCK_TOKEN={}", tokens.front().value()),
                        "DLOCK_TOKENS=" + all, enclosing_variable(own, mode_)}};
}

}  // namespace dlock::cli
