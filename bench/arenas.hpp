// The servers that the locks are compared on.
#pragma once

#include "contender.hpp"

namespace dlock::bench {

struct Arena {
  std::shared_ptr<void> servers{};
  /// Ratios are to the first, if that is not dlock.
  std::vector<Contender> contenders{};
  std::string url{};  ///< Empty if the contenders are programs, which run solo alone.
  int warm_up = 1;    ///< For how many rounds' length each runs before any is measured.
};

struct Store {
  std::string_view title;
  Arena (*start)();
};

std::span<const Store> stores();

}  // namespace dlock::bench
