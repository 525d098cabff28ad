#pragma once

#include <sys/types.h>

#include "base/descriptor.hpp"
#include "cli/verify/worker.hpp"

namespace dlock::cli::verify {

/// The worker processes, and the faults that are done to them. They are forked, so its own process
/// must have no threads. None outlives it.
class Crew {
 public:
  /// Gives `plan` its fences. Both outlive it.
  Crew(Plan& plan, History& history);
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew();

  /// Readable when there is something to collect.
  [[nodiscard]] int descriptor() const { return entries_.get(); }
  [[nodiscard]] bool empty() const { return members_.empty(); }

  void hire(Task task, std::size_t seat = 0);
  /// Moves what the workers have said into the history, and notes those that have ended.
  void collect();
  /// Begins or ends a fault if that is due. Returns when the next is.
  Instant torment();
  void ask_to_quit();
  void kill_all();

 private:
  struct Member {
    pid_t pid;
    std::uint32_t number;
    Instant killed_at = never;
  };

  void read_entries();
  void strike(Member& member, Instant now);
  void end_pause();
  static void kill(Member& member);

  Plan* plan_;
  History* history_;
  detail::Descriptor entries_, entries_in_;
  std::vector<Member> members_;
  std::optional<std::uint32_t> paused_;
  Instant next_fault_ = never;
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace dlock::cli::verify
