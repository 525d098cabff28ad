// The locks that are compared, and the servers that they run on.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace dlock::bench {

/// Takes one name, calls its argument, and lets go. Used by one thread.
using Cycle = std::function<void(const std::function<void()>& while_held)>;

/// What one process of an application would have. It makes a Cycle for each of its threads.
using Application = std::function<Cycle(const std::string& name)>;

struct Contender {
  std::string_view title;
  std::function<Application()> connect;
  /// How many of its requests the server has had, if the server tells.
  std::function<std::int64_t()> requests{};
};

/// A running server. It lasts as long as any of its contenders.
struct Arena {
  std::vector<Contender> contenders;
  bool has_baseline = false;  ///< It is the first.
  pid_t pinnable = 0;         ///< The server, if all its work is done by one thread.
};

struct Store {
  std::string_view title;
  Arena (*start)();
};

std::vector<Store> stores();

}  // namespace dlock::bench
