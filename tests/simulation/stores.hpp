// The simulated stores. Each stands for a family of real ones, and runs that family's shared logic.
#pragma once

#include "core/store_context.hpp"
#include "simulation/network.hpp"

namespace dlock::sim {

/// What a run's machines have in common.
struct Scale {
  Duration lease;
  Duration latency;  ///< The longest that a message takes if all is well.
  Duration reply_timeout;
};

class Deployment {
 public:
  virtual ~Deployment() = default;

  virtual std::unique_ptr<detail::Store> open(const detail::StoreContext& context) = 0;
  /// A server has started again, with or without its data. Not every kind can lose it.
  virtual void on_restart(std::size_t server, bool with_data) = 0;
  /// How many claims have not lapsed.
  virtual std::size_t claims() = 0;

  std::deque<Server> servers;
  bool has_queue = true;  ///< And with it, permits.
  /// How much later than otherwise a waiter may learn that a name was released, or has lapsed.
  Duration finds_release_in{}, finds_lapse_in{};
  Time lost_claims_at = long_ago;  ///< When it last broke the condition of exclusion.
  Time lost_records_at = long_ago;

 protected:
  void add_server(const std::string& name, const Scale& scale) {
    servers.emplace_back(name, scale.lease / 2, scale.latency, scale.lease * 2);
  }
};

/// A server that keeps the queue and hands the lock over: Redis, SQL and the file store.
std::unique_ptr<Deployment> deploy_ledger(const std::string& name, const Scale& scale);
/// A server that keeps sessions and their nodes: ZooKeeper and etcd.
std::unique_ptr<Deployment> deploy_sessions(const std::string& name, const Scale& scale);
std::unique_ptr<Deployment> deploy_redlock(const std::string& name, const Scale& scale);

/// A token as Redis and SQL make them.
inline Token token_after(Token last, Instant now) {
  return Token(std::max<std::int64_t>(last.value() + 1, now.time_since_epoch() / 1us));
}

/// For the trace.
std::string_view spelling(detail::Verb verb);
std::string_view spelling(detail::Status status);

}  // namespace dlock::sim
