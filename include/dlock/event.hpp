#pragma once

#include <chrono>
#include <cstdint>
#include <dlock/token.hpp>
#include <functional>
#include <string>
#include <system_error>

namespace dlock {

/// Something that happened to one of a client's locks. Later releases may add kinds and fields.
struct Event {
  enum class Kind : std::uint8_t {
    waiting,   ///< Someone else holds the name, and the caller joined the queue.
    granted,   ///< `elapsed` is the time since the call began.
    busy,      ///< The wait ran out; `elapsed` as above.
    failed,    ///< The wait ended with `error`, cancellation included; `elapsed` as above.
    retrying,  ///< A request failed with `error` and is being repeated. Once per run of failures.
    renewed,   ///< The store extended a held lock; `elapsed` is the time since the grant.
    released,  ///< The holder let go while it still held; `elapsed` is the time since the grant.
    lost,      ///< `error` says why; `elapsed` is the time since the grant.
    warning    ///< The store is set up unsafely or slowly; see `message`.
  };

  Kind kind = Kind::warning;
  std::string name{};  ///< Empty for a warning about the store as a whole.
  Token token{};       ///< Set from the grant on.
  std::chrono::nanoseconds elapsed{};
  std::error_code error{};
  std::string message{};  ///< For people, and safe to print. Empty when nothing went wrong.
  /// For `granted`, `busy` and `failed`: how much of `elapsed` was spent in the queue.
  std::chrono::nanoseconds waited{};
};

/// Receives a client's events one at a time, in order, on a thread of their own. It may call into
/// dlock, and however slow it is, it delays no renewal and no loss notice. What it throws is
/// ignored. It is not called after the last Client, lock and Guard of the client are destroyed:
/// that destructor waits for a call in progress, so do not hold a mutex there that the observer
/// takes.
using Observer = std::function<void(const Event&)>;

}  // namespace dlock
