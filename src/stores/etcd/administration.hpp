#pragma once

#include "stores/etcd/cluster.hpp"

namespace dlock::detail::etcd {

/// See queue::Backend::administer(). `surprise` is that of the session's terms.
Survey administer(Cluster& cluster, const Settings& settings, const Request& request,
                  const std::string& surprise);

}  // namespace dlock::detail::etcd
