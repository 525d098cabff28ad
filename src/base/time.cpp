#include "base/time.hpp"

#include <fmt/core.h>

#include <cmath>

namespace dlock::detail {

Instant BootClock::now() noexcept {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return Instant(std::chrono::seconds(now.tv_sec) + Duration(now.tv_nsec));
}

timespec to_timespec(Duration span) noexcept {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(span);
  return {.tv_sec = seconds.count(), .tv_nsec = (span - seconds).count()};
}

std::string describe(std::chrono::duration<double> span) {
  const double milliseconds = std::round(span.count() * 1000);
  if (std::abs(milliseconds) < 1000) return fmt::format("{}ms", milliseconds);
  return fmt::format("{}s", milliseconds / 1000);
}

}  // namespace dlock::detail
