#include "cli/guardian_process.hpp"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/exit_codes.hpp"
#include "cli/poll.hpp"
#include "cli/process_tree.hpp"
#include "cli/reporter.hpp"

namespace dlock::cli {
namespace {

using detail::BootClock;
using detail::Descriptor;
using detail::Duration;
using detail::Instant;

/// Waits for the order to start. Nothing if dlock ended without giving it.
std::optional<std::vector<std::string>> await_start(int socket, Order& order) {
  const auto size = ::recv(socket, nullptr, 0, MSG_PEEK | MSG_TRUNC);
  if (size < static_cast<ssize_t>(sizeof(Order))) return std::nullopt;
  std::string message(static_cast<std::size_t>(size), '\0');
  detail::checked(::recv(socket, message.data(), message.size(), 0), "recv");
  std::memcpy(&order, message.data(), sizeof order);
  const auto variables = detail::split(std::string_view(message).substr(sizeof order), '\0');
  return std::vector<std::string>(variables.begin(), variables.end());
}

/// Carries out the orders that have come. False if the command must stop: dlock says so, or is
/// dead.
bool obey(int socket, pid_t command, pid_t job, Instant& valid_until) {
  for (;;) {
    Order order;
    const auto size = ::recv(socket, &order, sizeof order, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) return true;
    if (size <= 0 || order.kind == Order::Kind::stop) return false;
    if (order.kind == Order::Kind::signal) ::kill(command, order.signal);
    // A command that has left for a process group of its own, as timeout(1) does, missed the key.
    if (order.kind == Order::Kind::key && getpgid(command) != job) ::kill(-command, order.signal);
    valid_until = std::max(valid_until, order.valid_until);
  }
}

/// When a tree that gets SIGTERM now gets SIGKILL.
Instant kill_time(Instant valid_until, Duration notice, bool only_leftovers) {
  using namespace std::chrono_literals;
  const Duration margin =
      std::min<Duration>(notice / 3, 1s);  // For the processes to be found and die.
  const Duration grace = only_leftovers ? std::min<Duration>(notice - margin, 5s) : notice - margin;
  return std::min(BootClock::now() + grace, valid_until - margin);
}

Ending guard(int socket, std::vector<std::string> command, std::vector<std::string> variables,
             Instant valid_until, Duration notice) {
  Ending ending;
  if (BootClock::now() >= valid_until - notice) return {.cut_short = true};

  sigset_t child_signal;
  sigemptyset(&child_signal);
  sigaddset(&child_signal, SIGCHLD);
  const Descriptor child_ended(
      detail::checked(signalfd(-1, &child_signal, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd"));
  Poll poll({socket, child_ended.get()});
  adopt_orphans();
  const pid_t job = getpgrp();
  const pid_t child = start_command(std::move(command), std::move(variables));

  bool running = true;
  const OnExit on_exit = [&](pid_t pid, int status) {
    if (pid != child || !running) return;
    running = false;
    ending.exit_code = exit_code_of(status);
    ending.interrupted = WIFSIGNALED(status) && WTERMSIG(status) == SIGINT;
  };
  while (running && !ending.cut_short) {
    poll.wait_until(valid_until - notice);
    signalfd_siginfo ignored{};
    [[maybe_unused]] const auto size = ::read(child_ended.get(), &ignored, sizeof ignored);
    const bool go_on = obey(socket, child, job, valid_until);
    const Instant now = BootClock::now();
    reap_children(on_exit);
    // If this process was frozen, a command that has ended may yet have run on past the lock.
    ending.cut_short = running ? !go_on || now >= valid_until - notice : now >= valid_until;
  }
  ending.survivors = !stop_descendants(kill_time(valid_until, notice, !running), on_exit);
  return ending;
}

}  // namespace

void be_guardian(const Descriptor& socket, std::vector<std::string> command) {
  // Not "dlock", so that `pkill -9 dlock` leaves it to do its work.
  prctl(PR_SET_NAME, "lock-guardian");
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);

  Ending ending;
  try {
    Order start;
    auto variables = await_start(socket.get(), start);
    if (!variables) std::_Exit(0);
    ending = guard(socket.get(), std::move(command), *std::move(variables), start.valid_until,
                   start.notice);
  } catch (const std::exception& error) {
    say(error.what());
    std::_Exit(exit_code::cannot_run);  // dlock takes over whatever was started.
  }
  ::send(socket.get(), &ending, sizeof ending, MSG_NOSIGNAL);
  std::_Exit(0);
}

}  // namespace dlock::cli
