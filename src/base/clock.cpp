#include "base/time.hpp"

namespace dlock::detail {

Instant BootClock::now() noexcept {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return Instant(std::chrono::seconds(now.tv_sec) + Duration(now.tv_nsec));
}

}  // namespace dlock::detail
