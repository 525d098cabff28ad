// Exits 0 if it gets the lock "job" on the store that it is given, 1 if that is busy, and 2 if
// dlock throws.
#include <dlock/dlock.hpp>
#include <iostream>
#include <span>

int main(int argc, char** argv) {
  try {
    const auto log = [](dlock::LogLevel, const std::string& line) { std::cerr << line << '\n'; };
    const dlock::Client client(std::span(argv, static_cast<std::size_t>(argc)).back(),
                               {.observer = dlock::log_observer(log)});
    return client.mutex("job").try_acquire() ? 0 : 1;
  } catch (const dlock::Error& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
