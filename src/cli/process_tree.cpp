#include "cli/process_tree.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <map>
#include <optional>
#include <stdexcept>
#include <vector>

#include "base/descriptor.hpp"
#include "base/text.hpp"
#include "cli/exit_codes.hpp"

namespace dlock::cli {
namespace {

using detail::BootClock;

std::optional<pid_t> parent_of(pid_t pid) {
  const detail::Descriptor file(
      ::open(fmt::format("/proc/{}/stat", pid).c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 256> buffer{};
  const auto size = ::read(file.get(), buffer.data(), buffer.size());
  if (size <= 0) return std::nullopt;
  // "PID (NAME) STATE PARENT ...", where the name may hold any character.
  std::string_view text(buffer.data(), static_cast<std::size_t>(size));
  text.remove_prefix(text.rfind(')') + 1);
  detail::take_until(text, ' ');
  detail::take_until(text, ' ');
  return detail::to_integer<pid_t>(detail::take_until(text, ' '));
}

/// Parents come before their children.
std::vector<pid_t> descendants() {
  std::multimap<pid_t, pid_t> children;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; entry != end;
       entry.increment(error)) {
    const auto pid = detail::to_integer<pid_t>(entry->path().filename().native());
    if (!pid) continue;
    if (const auto parent = parent_of(*pid)) children.emplace(*parent, *pid);
  }
  std::vector<pid_t> found = {getpid()};
  for (std::size_t i = 0; i < found.size(); ++i) {
    while (const auto child = children.extract(found[i])) found.push_back(child.mapped());
  }
  found.erase(found.begin());
  return found;
}

/// Returns false if there are descendants, and none of them may be signalled.
bool signal_descendants(int number) {
  const std::vector<pid_t> all = descendants();
  const auto forbidden = std::ranges::count_if(
      all, [number](pid_t pid) { return ::kill(pid, number) != 0 && errno == EPERM; });
  // A stopped process would not act on SIGTERM.
  if (number == SIGTERM) std::ranges::for_each(all, [](pid_t pid) { ::kill(pid, SIGCONT); });
  return all.empty() || forbidden < std::ssize(all);
}

void wait_for_a_child(detail::Duration longest) {
  sigset_t child;
  sigemptyset(&child);
  sigaddset(&child, SIGCHLD);
  const timespec timeout = detail::to_timespec(longest);
  sigtimedwait(&child, nullptr, &timeout);
}

}  // namespace

void adopt_orphans() {
  detail::checked(prctl(PR_SET_CHILD_SUBREAPER, 1UL), "prctl");
  std::error_code error;
  if (std::filesystem::read_symlink("/proc/self", error) != std::to_string(getpid())) {
    throw std::runtime_error(
        "/proc does not show this process, so the command could not be stopped after a loss; "
        "mount /proc");
  }
}

bool reap_children(const OnExit& on_exit) {
  for (;;) {
    int status = 0;
    const pid_t child = waitpid(-1, &status, WNOHANG | __WALL);
    if (child <= 0) return child == 0;
    on_exit(child, status);
  }
}

bool stop_descendants(detail::Instant kill_at, const OnExit& on_exit) {
  // Short, since the wait's own clock stands still while the machine is suspended.
  constexpr detail::Duration slice = std::chrono::milliseconds(10);
  if (!reap_children(on_exit)) return true;
  signal_descendants(SIGTERM);
  // With no child there is no descendant. Until then the tree may grow, so it is read anew.
  while (reap_children(on_exit)) {
    const detail::Duration left = kill_at - BootClock::now();
    if (left <= detail::Duration::zero() && !signal_descendants(SIGKILL)) return false;
    wait_for_a_child(left > detail::Duration::zero() ? std::min(left, slice) : slice);
  }
  return true;
}

bool is_ancestor(pid_t pid) {
  for (pid_t next = getppid(); next > 0; next = parent_of(next).value_or(0)) {
    if (next == pid) return true;
  }
  return false;
}

int exit_code_of(int wait_status) {
  return WIFSIGNALED(wait_status) ? exit_code::of_signal(WTERMSIG(wait_status))
                                  : WEXITSTATUS(wait_status);
}

}  // namespace dlock::cli
