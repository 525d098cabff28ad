// The resource's side of fencing: a token that nobody checks protects nothing.
//
// A read-modify-write must show its token when it reads, too. Otherwise a paused predecessor's
// write could land between that read and its own write, be accepted, and then be overwritten.
#pragma once

#include <dlock/lock.hpp>
#include <dlock/token.hpp>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

namespace dlock {

/// Guards one resource in this process against holders that have been succeeded. Thread-safe. Its
/// tokens must all be of one lock name on one store.
class Fence {
 public:
  /// Keeps everyone else out of the fence for as long as it lives.
  class Pass {
    friend class Fence;
    explicit Pass(std::unique_lock<std::mutex> lock) noexcept : lock_(std::move(lock)) {}
    std::unique_lock<std::mutex> lock_;
  };

  /// A resource that outlives the process stores each token with its write, and gives the latest.
  explicit Fence(Token highest = {}) noexcept : highest_(highest) {}

  /// Throws Errc::stale_token if a greater token has entered. Otherwise no lesser one ever will.
  /// Read or write while the pass is kept.
  [[nodiscard]] Pass enter(Token token);

 private:
  std::mutex mutex_;
  Token highest_;
};

/// A Redis string that refuses holders that have been succeeded; made by Client::fenced_key().
/// Thread-safe. Its tokens must all be of one lock name on one store, which may be another store.
///
/// Both calls throw Errc::stale_token, and change nothing, if a greater token has read or written.
/// They fail as Lock::try_acquire() does, too, and Errc::invalid_argument means that the client's
/// store is not Redis. After Errc::unavailable or Errc::cancelled, a write may have been made.
class FencedKey {
 public:
  /// Empty if the key does not exist.
  [[nodiscard]] std::optional<std::string> read(Token token,
                                                const std::stop_token& cancel = {}) const;

  /// Any bytes, up to 64 KiB. The key keeps its TTL, if it has one.
  void write(Token token, std::string_view value, const std::stop_token& cancel = {}) const;

 private:
  friend class Client;
  explicit FencedKey(Lock key) noexcept : key_(std::move(key)) {}

  Lock key_;
};

}  // namespace dlock
