#pragma once

#include <cstdint>

namespace dlock::sim {

struct Summary {
  std::uint64_t steps = 0, grants = 0, faults = 0, digest = 0;
};

/// Does not return if a promise is broken. `traced`: print all that happens.
Summary run_seed(std::uint64_t seed, bool traced);

}  // namespace dlock::sim
