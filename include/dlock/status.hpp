#pragma once

#include <chrono>
#include <cstdint>
#include <dlock/token.hpp>
#include <optional>
#include <string>
#include <vector>

namespace dlock {

/// How a claim wants its name. The numbers are fixed; later releases may add more.
enum class LockMode : std::uint8_t { exclusive = 0, shared = 1, permit = 2 };

/// Who holds a lock, or waits to. A field is empty where the store or another library's client does
/// not tell. The text is whatever the store had: escape it before printing. Later releases may add
/// fields.
struct Holder {
  std::optional<Token> token{};  ///< A waiter has none.
  std::optional<std::string> host{};
  std::optional<std::int64_t> pid{};
  std::optional<std::string> label{};
  std::optional<LockMode> mode{};

  // Only Client::list() is sure to ask the store for these.

  /// Since the grant; for a waiter, and where the store notes no grant, since it joined the queue.
  std::optional<std::chrono::milliseconds> age{};
  /// What is left of its lease, unless that is renewed.
  std::optional<std::chrono::milliseconds> expires_in{};
};

/// A name that is in use. Later releases may add fields.
struct LockStatus {
  std::string name{};  ///< Whatever the store had, as in Holder.
  std::vector<Holder> holders{};
  std::vector<Holder> waiters{};  ///< The next one first.
};

}  // namespace dlock
