#pragma once

#include <dlock/client.hpp>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dlock::cli {

/// Writes "dlock: LINE" to standard error, in one piece.
void say(std::string_view line) noexcept;

/// A line on standard error that is rewritten in place, if that is a terminal. Empty clears it.
void show_status(std::string_view line) noexcept;

/// Writes to standard output. A reader that has gone away is no error.
void print(std::string_view text) noexcept;

/// Says who holds `name`, if the store tells.
void say_who_holds(const Client& client, const std::string& name, const std::stop_token& cancel);

/// The clients' observer: decides which events a person needs to see, and when.
class Reporter {
 public:
  explicit Reporter(bool verbose);

  struct Wait {
    std::size_t store;
    std::string name;
    friend bool operator==(const Wait&, const Wait&) = default;
  };

  /// Thread-safe.
  void observe(const Event& event, std::size_t store);
  /// Gives each lock that has had to be waited for, once. Thread-safe.
  std::optional<Wait> next_wait();

  // Once the clients are closed:

  /// The event that told of a loss since the latest grant, if there was one.
  [[nodiscard]] const std::optional<Event>& loss() const { return loss_; }
  /// Says what was kept back because a successful run prints nothing.
  void say_warnings() const;

 private:
  Observer log_;      // If it is verbose.
  std::mutex mutex_;  // Guards the rest.
  std::vector<Wait> waits_;
  std::size_t waits_given_ = 0;
  std::optional<Event> loss_;
  std::vector<std::string> warnings_;
};

}  // namespace dlock::cli
