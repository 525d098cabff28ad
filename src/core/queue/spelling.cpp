#include "core/queue/spelling.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace dlock::detail::queue {

std::string spell(Terms terms) {
  if (terms.mode == Mode::permit) return fmt::format("p{}", terms.limit);
  return terms.mode == Mode::shared ? "s" : "x";
}

Terms read_terms(std::string_view text) {
  if (text == "s") return {.mode = Mode::shared};
  const auto limit =
      text.starts_with('p') ? to_integer<std::uint32_t>(text.substr(1)).value_or(0) : 0;
  return limit > 0 ? Terms{.mode = Mode::permit, .limit = limit} : Terms();
}

std::string describe_owner(const Identity& identity, const ClaimSpec& claim) {
  return fmt::format("dlock {} {} {} {}", spell(claim.terms), identity.pid, identity.host,
                     claim.label.value_or(identity.label));
}

Terms terms_of_owner(std::string_view owner) {
  return take_until(owner, ' ') == "dlock" ? read_terms(take_until(owner, ' ')) : Terms();
}

Holder read_owner(std::string_view owner, Token token) {
  if (take_until(owner, ' ') != "dlock") return {};
  take_until(owner, ' ');
  const auto pid = to_integer<std::int64_t>(take_until(owner, ' '));
  const std::string_view host = take_until(owner, ' ');
  return {.token = token, .host = std::string(host), .pid = pid, .label = std::string(owner)};
}

}  // namespace dlock::detail::queue
