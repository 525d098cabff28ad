// A record is a key with a lease of its own. Both functions may throw StoreError.
#pragma once

#include "core/queue/backend.hpp"
#include "stores/etcd/cluster.hpp"

namespace dlock::detail::etcd {

std::optional<Record> read_record(Cluster& cluster, const std::string& prefix,
                                  const std::string& name);

bool write_record(Cluster& cluster, const std::string& prefix, const std::string& name,
                  const queue::Node& holder, const Record& record);

}  // namespace dlock::detail::etcd
