#include "stores/redis/errors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace dlock::detail::redis {
namespace {

using Kind = Failure::Kind;

struct Meaning {
  std::string_view mark;
  Kind kind;
  Errc code;
  std::string_view cure;
};

constexpr std::string_view grant_rights = "give this Redis user the rights in docs/stores/redis.md";
constexpr std::string_view one_server = "redis:// needs a primary that is not part of a Cluster";

// Inside a script an error is wrapped in other text, so a mark may stand anywhere.
// NOLINTBEGIN(modernize-use-designated-initializers): it reads better as a table.
constexpr std::array<Meaning, 16> meanings = {{
    {"LOADING ", Kind::unreachable, Errc::unavailable, "wait until it has started"},
    {"BUSY ", Kind::unreachable, Errc::unavailable, "end the script that blocks it"},
    {"max number of clients", Kind::unreachable, Errc::unavailable, "raise its maxclients"},
    {"NOAUTH ", Kind::refused, Errc::access_denied,
     "give the password, as in redis://:PASSWORD@HOST or with ?password_file="},
    {"NOPERM ", Kind::refused, Errc::access_denied, grant_rights},
    {"user executing the script", Kind::refused, Errc::access_denied, grant_rights},
    {"ACL failure", Kind::refused, Errc::access_denied, grant_rights},
    {"DENIED ", Kind::refused, Errc::access_denied, "give the server a password"},
    {"OOM ", Kind::refused, Errc::store_refused, "free some memory, or raise its maxmemory"},
    {"MISCONF ", Kind::refused, Errc::store_refused, "check that its disk has free space"},
    {"DB index", Kind::refused, Errc::store_refused, "use a lower database number"},
    {"READONLY ", Kind::refused, Errc::store_refused, one_server},
    {"MASTERDOWN ", Kind::refused, Errc::store_refused, one_server},
    {"MOVED ", Kind::refused, Errc::store_refused, one_server},
    {"CROSSSLOT ", Kind::refused, Errc::store_refused, one_server},
    {"CLUSTERDOWN ", Kind::refused, Errc::store_refused, one_server},
}};
constexpr Meaning unknown = {"", Kind::refused, Errc::store_refused,
                             "check that it is a Redis primary that may run scripts"};
// NOLINTEND(modernize-use-designated-initializers)

const Meaning& meaning_of(std::string_view error) {
  const auto* const found = std::ranges::find_if(meanings, [error](const Meaning& meaning) {
    return error.find(meaning.mark) != std::string_view::npos;
  });
  return found == meanings.end() ? unknown : *found;
}

}  // namespace

Failure explain_error(const Endpoint& server, std::string_view error) {
  const Meaning& meaning = meaning_of(error);
  return {.kind = meaning.kind,
          .code = meaning.code,
          .message = fmt::format("Redis at {} answered {}; {}", server.text(), quote(error),
                                 meaning.cure)};
}

bool bars_connection(std::string_view error) {
  return error.starts_with("NOAUTH ") || error.starts_with("DENIED ") ||
         error.starts_with("ERR max number of clients");
}

Failure explain_login_error(const Endpoint& server, std::string_view error) {
  if (const Meaning& meaning = meaning_of(error); meaning.kind != Kind::refused) {
    return explain_error(server, trim(meaning.mark));
  }
  const bool needless = error.find("without any password") != std::string_view::npos;
  return {
      .kind = Kind::refused,
      .code = Errc::access_denied,
      .message = fmt::format("Redis at {} {}", server.text(),
                             needless ? "has no password set; give none"
                                      : "refused the password; check the password and the user")};
}

}  // namespace dlock::detail::redis
