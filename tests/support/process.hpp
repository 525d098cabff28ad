#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptor.hpp"

namespace dlock::test {

using Words = std::vector<std::string>;

inline Words operator+(Words one, const Words& other) {
  one.insert(one.end(), other.begin(), other.end());
  return one;
}

/// What a server's command line has before its program, and at its end.
struct Launch {
  Words wrapper{}, arguments{};
};

/// A child in a session of its own. It is killed when this object goes, and if the test dies.
class Process {
 public:
  struct Options {
    Words environment{};    ///< "NAME=VALUE". Nothing that begins with DLOCK_ is inherited.
    bool terminal = false;  ///< Its three streams are a terminal, and output() has all it shows.
  };

  explicit Process(const Words& command) : Process(command, {}) {}
  Process(const Words& command, const Options& options);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  [[nodiscard]] pid_t pid() const { return pid_; }
  void type(std::string_view text);
  void close_input() { input_ = {}; }
  void signal(int number) const;
  /// SIGSTOP, and waits until it has taken effect.
  void freeze() const;

  std::string output();
  [[nodiscard]] std::string errors() const;
  /// Waits for `text` in the output, after whatever the last call found. Returns the rest of its
  /// line, once that is whole.
  std::string await_line(std::string_view text);

  bool running();
  /// The exit code, or minus the signal that killed it.
  int wait();

 private:
  pid_t pid_ = -1;
  std::optional<int> result_;
  detail::Descriptor input_, output_, errors_;
  std::string shown_;
  std::size_t read_up_to_ = 0;
};

/// Runs a command to its end. Throws if it fails.
std::string output_of(const Words& command);

/// The letter that /proc gives for a process's state; 'X' if there is no such process.
char state_of(pid_t pid);

/// Whether a process can still do anything.
inline bool alive(pid_t pid) {
  const char state = state_of(pid);
  return state != 'X' && state != 'Z';
}

}  // namespace dlock::test
