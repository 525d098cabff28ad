// The locks that are compared.
#pragma once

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
  std::function<Application(std::uint16_t port)> connect;
  /// The entries of INFO that count its requests. Commands inside a script are counted there too.
  std::vector<std::string_view> request_counters;
};

/// The baseline comes first.
std::vector<Contender> contenders();

}  // namespace dlock::bench
