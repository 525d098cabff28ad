#include "stores/redis/settings.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace dlock::detail::redis {

Settings::Settings(const Url& url, const std::string& fallback_password) {
  constexpr std::uint16_t default_port = 6379;
  constexpr std::size_t longest_prefix = 255;

  const std::vector<Endpoint> servers = url.endpoints(default_port);
  if (servers.size() > 1) refuse_url("redis:// takes one server; remove the others");
  server = servers.front();

  const std::string path = url.path();
  std::string_view number = path;
  if (number.ends_with('/')) number.remove_suffix(1);
  if (!number.empty()) {
    const auto parsed = to_integer<std::uint16_t>(number.substr(1));
    if (!parsed) {
      refuse_url(
          fmt::format("the path {} is not a database number; write /0, /1 and so on, and use "
                      "?prefix= to keep names apart",
                      quote(path)));
    }
    database = *parsed;
  }

  prefix = url.options({"prefix", "password_file"})["prefix"];
  if (prefix.size() > longest_prefix || !is_plain(prefix)) {
    refuse_url("a prefix is at most 255 bytes of UTF-8 without control characters; change it");
  }
  credentials = url.credentials(fallback_password);
}

}  // namespace dlock::detail::redis
