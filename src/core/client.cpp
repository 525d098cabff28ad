#include <dlock/client.hpp>
#include <dlock/error.hpp>

#include "base/text.hpp"
#include "core/session.hpp"

namespace dlock {

Client::Client(std::string_view url, ClientOptions options)
    : session_(detail::Session::open(
          [url](const detail::StoreContext& context) { return detail::open_store(url, context); },
          std::move(options), std::hash<std::string_view>()(detail::trim(url)))) {}

Client::Client(std::shared_ptr<detail::Session> session) noexcept : session_(std::move(session)) {}

const std::shared_ptr<detail::Session>& Client::session() const {
  if (!session_) throw Error(Errc::misuse, "this Client was moved from; use the one it moved to");
  return session_;
}

}  // namespace dlock
