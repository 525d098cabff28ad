// The guardian's side of its socket, and the messages on it. See guardian.hpp.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "base/time.hpp"

namespace dlock::cli {

/// From dlock to the guardian.
struct Order {
  enum class Kind : std::int32_t {  // NOLINT(performance-enum-size): no padding goes on the wire.
    start,   ///< The variables for the command follow, each ended by a zero byte.
    extend,  ///< The lock is valid for longer.
    signal,  ///< Pass this signal on to the command.
    key,     ///< The terminal sent this signal to dlock's process group.
    stop     ///< The lock is lost.
  };

  Kind kind = Kind::stop;
  std::int32_t signal = 0;
  detail::Instant valid_until{};
  detail::Duration notice{};  ///< For start.
};

/// From the guardian to dlock, once the command's tree is gone.
struct Ending {
  int exit_code = 0;
  bool cut_short = false;    ///< The command was stopped because the lock was running out.
  bool interrupted = false;  ///< The command died of SIGINT.
  bool survivors = false;    ///< Another user's processes are left, and could not be stopped.
};

/// The whole life of the guardian process.
[[noreturn]] void be_guardian(const detail::Descriptor& socket, std::vector<std::string> command);

}  // namespace dlock::cli
