#pragma once

#include <atomic>
#include <dlock/client.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dlock::cli {

/// Writes "dlock: LINE" to standard error, in one piece.
void say(std::string_view line) noexcept;

/// Says who holds `name`, if the store tells.
void say_who_holds(const Client& client, const std::string& name);

/// The client's observer: decides which events a person needs to see, and when.
class Reporter {
 public:
  explicit Reporter(bool verbose) : verbose_(verbose) {}

  void observe(const Event& event);

  /// Whether the lock has had to be waited for. Thread-safe.
  [[nodiscard]] bool waited() const { return waited_; }

  // Once the client is closed:

  /// The event that told of a loss, if there was one.
  [[nodiscard]] const std::optional<Event>& loss() const { return loss_; }
  /// Says what was kept back because a successful run prints nothing.
  void say_warnings() const;

 private:
  bool verbose_;
  std::atomic<bool> waited_ = false;
  std::optional<Event> loss_;
  std::vector<std::string> warnings_;
};

}  // namespace dlock::cli
