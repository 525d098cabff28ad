#pragma once

#include <string_view>

#include "core/store.hpp"
#include "core/url.hpp"

namespace dlock::detail::redis {

/// What an error reply from `server` means for the request, and what cures it.
Failure explain_error(const Endpoint& server, std::string_view error);

/// Whether an error reply means that nothing at all is served on its connection.
bool bars_connection(std::string_view error);

/// As explain_error(), for the reply to AUTH. It quotes none of it: a server may echo the password
/// there.
Failure explain_login_error(const Endpoint& server, std::string_view error);

}  // namespace dlock::detail::redis
