#include "cli/reentry.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.hpp"
#include "cli/arguments.hpp"
#include "cli/process_tree.hpp"

namespace dlock::cli {
namespace {

/// "PID:TOKEN:MODE" for each enclosing hold, with spaces between. It may have been set by another
/// release.
constexpr const char* variable = "DLOCK_ENCLOSING";

std::string start_of_entry(std::int64_t pid, Token token) {
  return fmt::format("{}:{}:", pid, token.value());
}

}  // namespace

std::optional<EnclosingHold> enclosing_hold(const Client& client, std::string_view name,
                                            const std::stop_token& cancel) {
  const std::string enclosing = environment(variable);
  if (enclosing.empty()) return std::nullopt;
  const auto entries = detail::split(enclosing, ' ');
  for (const Holder& holder : client.holders(name, cancel)) {
    if (!holder.pid || !holder.token) continue;
    const std::string start = start_of_entry(*holder.pid, *holder.token);
    const bool above = std::ranges::count(ancestors_of(getpid()), *holder.pid) > 0;
    for (const std::string_view entry : entries) {
      if (!above || !entry.starts_with(start)) continue;
      return EnclosingHold{.token = *holder.token, .mode = std::string(entry.substr(start.size()))};
    }
  }
  return std::nullopt;
}

std::string enclosing_variable(std::span<const Guard> guards, std::string_view mode) {
  std::string all = environment(variable);
  for (const Guard& guard : guards) {
    all += fmt::format(" {}{}", start_of_entry(getpid(), guard.token()), mode);
  }
  return fmt::format("{}={}", variable, detail::trim(all));
}

}  // namespace dlock::cli
