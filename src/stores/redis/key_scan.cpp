#include "stores/redis/key_scan.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "stores/redis/errors.hpp"

namespace dlock::detail::redis {
namespace {

constexpr std::string_view queue_mark = "\x1fqueue";

std::string cursor_for(std::string_view place, std::string_view type, const Endpoint& server) {
  return fmt::format("{} {} {} {}", place, type, server.port, server.host);
}

std::string as_pattern(std::string_view text) {
  std::string pattern;
  for (const char c : text) pattern.append({'\\', c});
  return pattern;
}

}  // namespace

std::vector<std::string> first_cursors(const std::vector<Endpoint>& servers) {
  std::vector<std::string> cursors;
  for (const Endpoint& server : servers) {
    for (const char* const type : {"zset", "hash"})
      cursors.push_back(cursor_for("0", type, server));
  }
  return cursors;
}

Console::Job scan_step(const Settings& settings, std::string_view prefix, std::string_view cursor,
                       const std::function<void(Answer)>& tell) {
  const std::string_view place = take_until(cursor, ' ');
  const std::string type(take_until(cursor, ' '));
  const auto port = to_integer<std::uint16_t>(take_until(cursor, ' '));
  const Endpoint server{.host = std::string(cursor), .port = port.value_or(0)};
  std::string pattern = as_pattern(settings.prefix + std::string(prefix)) + '*';
  if (type == "zset") pattern.append(queue_mark).append("*");

  const auto answer = std::make_shared<Answer>();
  auto read = [answer, server, type, skipped = settings.prefix.size()](std::size_t, Reply reply) {
    if (reply.is_error()) {
      *answer = failed(explain_forbidden(server, "SCAN", reply.text(), "use a user who may"));
      return;
    }
    Survey survey;
    const auto next = to_integer<std::uint64_t>(reply[0].text());
    if (!next) throw BadReply("a scan has no cursor");
    if (*next != 0) survey.cursors = {cursor_for(reply[0].text(), type, server)};
    for (std::size_t i = 0; i < reply[1].size(); ++i) {
      std::string_view name = reply[1][i].text();
      name.remove_prefix(std::min(skipped, name.size()));
      survey.names.emplace_back(type == "zset" ? name.substr(0, name.find(queue_mark)) : name);
    }
    *answer = surveyed(std::move(survey));
  };
  return {.server = server,
          .commands = {command({"SCAN", place, "MATCH", pattern, "COUNT", "1000", "TYPE", type})},
          .on_reply = std::move(read),
          .on_end = [answer, tell](std::optional<Failure> failure) {
            tell(failure ? failed(*std::move(failure)) : *answer);
          }};
}

}  // namespace dlock::detail::redis
