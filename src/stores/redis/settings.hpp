#pragma once

#include <cstdint>
#include <string>

#include "core/url.hpp"

namespace dlock::detail::redis {

/// What a redis:// URL says.
struct Settings {
  /// Throws Errc::invalid_argument.
  Settings(const Url& url, const std::string& fallback_password);

  Endpoint server;
  Credentials credentials;
  std::uint16_t database = 0;
  std::string prefix;
};

}  // namespace dlock::detail::redis
