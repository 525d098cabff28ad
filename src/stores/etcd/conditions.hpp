#pragma once

#include <etcd.pb.h>

#include "core/queue/backend.hpp"

namespace dlock::detail::etcd {

/// Lets `transaction` succeed only while `node` is there, and not a later one under its key.
inline void require_node(wire::Transaction& transaction, const queue::Node& node) {
  wire::Condition& condition = *transaction.add_conditions();
  condition.set_target(1);
  condition.set_key(node.key);
  condition.set_create_revision(node.token.value());
}

}  // namespace dlock::detail::etcd
