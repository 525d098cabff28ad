#pragma once

#include "stores/zk/session.hpp"

namespace dlock::detail::zk {

/// See queue::Backend::administer().
Survey administer(Session& session, const Settings& settings, const Request& request);

}  // namespace dlock::detail::zk
