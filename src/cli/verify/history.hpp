// What the workers of `dlock verify` saw, and what was done to them. All times are of one host.
#pragma once

#include <array>
#include <dlock/error.hpp>
#include <dlock/token.hpp>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/time.hpp"

namespace dlock::cli::verify {

using detail::BootClock;
using detail::Duration;
using detail::Instant;
using detail::never;

/// The names that are contended for.
enum class Name : std::uint8_t { mutex, shared, semaphore, account_a, account_b, leader, once };
inline constexpr std::array<std::string_view, 7> names = {
    "mutex", "shared", "semaphore", "account-a", "account-b", "leader", "once"};

inline std::string_view spelt(Name name) {
  return names.at(static_cast<std::size_t>(name));
}

enum class Mode : std::uint8_t { exclusive, shared, permit };
inline constexpr std::size_t permit_limit = 2;

/// How many workers there are at a time. One that is killed leaves its seat to a new one.
inline constexpr std::size_t seats = 4;

/// What a worker says, in one atomic write to a pipe.
struct Entry {
  enum class Kind : std::uint8_t {
    asked,
    granted,   ///< With `token` and `until`.
    valid,     ///< The guard says that nobody else can be granted before `until`.
    refused,   ///< The fence has refused its write.
    ended,     ///< The guard is about to be given up, or there was none.
    recorded,  ///< Its run of the job is on record.
    dropped,   ///< The store no longer has the valid claim with `token`.
    trouble,   ///< A request has failed, or a lease has run out.
    warning,
    lease,   ///< The store gives one of `until` - `at`.
    failure  ///< The worker cannot go on.
  };

  Kind kind{};
  Name name{};
  Mode mode{};
  Errc error{};
  std::uint32_t worker = 0;
  std::uint32_t call = 0;
  Instant at{}, until{};
  Token token{};
  std::array<char, 448> text{};
};

/// One wait for one name, and the hold that may have followed.
struct Call {
  /// Whether it had a valid guard, from `granted` to here.
  [[nodiscard]] Instant valid_to() const { return std::min(valid_until, ended); }
  [[nodiscard]] bool held() const { return granted < valid_to(); }
  [[nodiscard]] Instant waited_to() const { return std::min(granted, ended); }

  std::uint32_t worker = 0;
  Name name{};
  Mode mode{};
  bool refused = false, recorded = false, dropped = false;
  Instant asked{};
  Instant granted = never;
  Instant valid_until{};
  Instant ended = never;
  Token token{};
};

struct Fault {
  enum class Kind : std::uint8_t { pause, kill, disconnect };

  Kind kind;
  std::uint32_t worker;
  Instant from, to;
};

struct Drop {
  std::uint32_t worker;
  Name name;
  Token token;
  Instant at;
};

class History {
 public:
  struct Worker {
    std::size_t seat;
    /// When it was out of touch with the store, and so may have lost its places in the queues.
    std::vector<Instant> troubles{};
  };

  void add(const Entry& entry);
  /// Ends the calls of a worker that is gone, after its last entry.
  void close(std::uint32_t worker, Instant at);

  /// For people: "12.345s" into the run.
  [[nodiscard]] std::string time_of(Instant instant) const;

  Instant began{}, ended{};
  Duration lease{};
  bool has_queue = true;  ///< And with it, permits.
  std::vector<Worker> workers;
  std::vector<Call> calls;
  std::vector<Fault> faults;
  std::vector<Drop> drops;
  std::vector<std::string> warnings;
  std::optional<Error> failure;
  std::string last_trouble;
  std::size_t grants = 0;

 private:
  void add_to_call(Call& call, const Entry& entry);

  std::map<std::pair<std::uint32_t, std::uint32_t>, std::size_t> open_;  // By worker and call.
};

}  // namespace dlock::cli::verify
