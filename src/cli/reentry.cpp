#include "cli/reentry.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.hpp"
#include "cli/arguments.hpp"
#include "cli/process_tree.hpp"

namespace dlock::cli {
namespace {

/// "PID:TOKEN" for each enclosing `dlock run`, with spaces between. It may have been set by
/// another release.
constexpr const char* enclosing_variable = "DLOCK_ENCLOSING";

std::string entry_for(std::int64_t pid, Token token) {
  return fmt::format("{}:{}", pid, token.value());
}

}  // namespace

std::optional<Token> enclosing_hold(const Client& client, const std::string& name,
                                    const std::stop_token& cancel) {
  const std::string enclosing = environment(enclosing_variable);
  if (enclosing.empty()) return std::nullopt;
  const auto entries = detail::split(enclosing, ' ');
  for (const Holder& holder : client.holders(name, cancel)) {
    if (holder.pid && holder.token &&
        std::ranges::count(entries, entry_for(*holder.pid, *holder.token)) > 0 &&
        is_ancestor(static_cast<pid_t>(*holder.pid))) {
      return holder.token;
    }
  }
  return std::nullopt;
}

std::vector<std::string> variables_for(const std::string& name, Token token, bool own) {
  std::vector<std::string> variables = {"DLOCK_NAME=" + name,
                                        fmt::format("DLOCK_TOKEN={}", token.value()),
                                        fmt::format("DLOCK_TOKENS={}", token.value())};
  if (own) {
    const std::string all = environment(enclosing_variable) + ' ' + entry_for(getpid(), token);
    variables.push_back(fmt::format("{}={}", enclosing_variable, detail::trim(all)));
  }
  return variables;
}

}  // namespace dlock::cli
