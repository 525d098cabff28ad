#pragma once

#include <cstdint>
#include <vector>

#include "base/time.hpp"

namespace dlock::cli::bench {

using detail::Duration;

/// Counts spans in steps of 1 %, so that a long run takes no more memory than a short one.
class Latencies {
 public:
  void add(Duration span);
  void add(const Latencies& other);

  /// The span that this share of them, above 0 and up to 1, did not exceed. Zero if there are none.
  [[nodiscard]] Duration quantile(double share) const;
  [[nodiscard]] Duration longest() const { return longest_; }

 private:
  std::vector<std::int64_t> counts_;
  Duration longest_{};
};

}  // namespace dlock::cli::bench
