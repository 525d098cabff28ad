// dlock_simulator [FIRST_SEED [COUNT]]    runs seeds until one breaks a promise
// dlock_simulator --replay SEED           prints all that happens under one seed
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <span>
#include <vector>

#include "base/descriptor.hpp"
#include "base/text.hpp"
#include "simulation/run.hpp"

namespace dlock::sim {
namespace {

void run_seeds(std::uint64_t first, std::uint64_t count, bool traced, std::uint64_t& seed) {
  const auto began = std::chrono::steady_clock::now();
  Summary all;
  for (seed = first; seed < first + count; ++seed) {
    const Summary one = run_seed(seed, traced);
    all = {.steps = all.steps + one.steps,
           .grants = all.grants + one.grants,
           .faults = all.faults + one.faults,
           .digest = one.digest};
  }
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
  fmt::print("{} seeds passed in {:.1f}s: {} steps, {} grants, {} faults\n", count, took.count(),
             all.steps, all.grants, all.faults);
  fmt::print("the last has the digest {:016x}\n", all.digest);
}

/// In a child, so that the seed is told also after a crash.
int supervise(std::uint64_t first, std::uint64_t count) {
  auto* const seed = static_cast<std::uint64_t*>(mmap(
      nullptr, sizeof(std::uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const pid_t child = detail::checked(fork(), "fork");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    run_seeds(first, count, false, *seed);
    return 0;
  }
  int status = 0;
  waitpid(child, &status, 0);
  if (status == 0) return 0;
  fmt::print("seed {0} failed; see how with: dlock_simulator --replay {0}\n", *seed);
  return 1;
}

int simulate(std::vector<std::string_view> words) {
  const bool replays = !words.empty() && words[0] == "--replay";
  if (replays) words.erase(words.begin());
  auto first = detail::to_integer<std::uint64_t>(words.empty() ? "1" : words[0]);
  const auto count = detail::to_integer<std::uint32_t>(words.size() < 2 ? "2000" : words[1]);
  if (!first || !count || words.size() > (replays ? 1 : 2)) {
    fmt::print(stderr, "usage: dlock_simulator [FIRST_SEED [COUNT]], or --replay SEED\n");
    return 64;
  }
  if (!replays) return supervise(*first, *count);
  run_seeds(*first, 1, true, *first);
  return 0;
}

}  // namespace
}  // namespace dlock::sim

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): it fails the seed.
  const std::span words(argv, static_cast<std::size_t>(argc));
  return dlock::sim::simulate({words.begin() + 1, words.end()});
}
