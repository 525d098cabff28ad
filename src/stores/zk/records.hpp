#pragma once

#include <optional>
#include <string>

#include "stores/zk/session.hpp"

namespace dlock::detail::zk {

/// Records, and the sweep that stands in for the TTL nodes that a default server lacks. Every
/// member may throw StoreError.
class Records {
 public:
  /// Both outlive it.
  Records(Session& session, const Settings& settings);

  std::optional<Record> read(const std::string& name);
  bool write(const std::string& name, const std::string& holder, const Record& record);

  /// Deletes some that have expired. `now` is the server's time in milliseconds.
  void sweep(std::int64_t now);

 private:
  std::int64_t server_time();

  Session* session_;
  std::string own_;
  std::string records_;
  std::string expiries_;
};

}  // namespace dlock::detail::zk
