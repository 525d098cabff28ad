#include "cli/guardian.hpp"

#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <stdexcept>

#include "cli/exit_codes.hpp"
#include "cli/process_tree.hpp"
#include "cli/reporter.hpp"

namespace dlock::cli {

using detail::Instant;

Guardian::Guardian(const std::vector<std::string>& command) : strangers_(children()) {
  adopt_orphans();
  std::array<int, 2> ends{};
  detail::checked(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()),
                  "socketpair");
  socket_ = detail::Descriptor(ends[0]);
  const detail::Descriptor other_end(ends[1]);
  pid_ = detail::checked(::fork(), "fork");
  if (pid_ == 0) {
    socket_ = {};
    be_guardian(other_end, command);
  }
}

Guardian::~Guardian() {
  socket_ = {};
  if (pid_ <= 0) return;
  ::kill(pid_, SIGCONT);
  ::waitpid(pid_, nullptr, 0);
}

bool Guardian::send(const Order& order, const std::string& payload) {
  std::string message(sizeof order, '\0');
  std::memcpy(message.data(), &order, sizeof order);
  message += payload;
  return ::send(socket_.get(), message.data(), message.size(), MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

void Guardian::start(const std::vector<std::string>& variables, Instant valid_until,
                     detail::Duration notice) {
  std::string payload;
  for (const std::string& variable : variables) payload.append(variable).push_back('\0');
  if (!send({.kind = Order::Kind::start, .valid_until = valid_until, .notice = notice}, payload)) {
    throw std::runtime_error("the guardian process died, so the command was not started");
  }
}

void Guardian::extend(Instant valid_until) {
  send({.kind = Order::Kind::extend, .valid_until = valid_until});
}

void Guardian::pass_on(Signals::Received signal) {
  send({.kind = signal.from_terminal ? Order::Kind::key : Order::Kind::signal,
        .signal = signal.number});
}

void Guardian::stop() {
  stopping_ = stopping_ || send({.kind = Order::Kind::stop});
}

std::optional<Ending> Guardian::ending() {
  ::kill(pid_, SIGCONT);  // It has no business being stopped.
  Ending ending;
  const auto receive = [&] { return ::recv(socket_.get(), &ending, sizeof ending, MSG_DONTWAIT); };
  auto size = receive();
  if (size < 0 && errno == ECONNRESET) size = receive();  // It left an order unread.
  if (size > 0) return ending;
  if (size < 0 && errno == EAGAIN) return std::nullopt;
  return take_over();
}

Ending Guardian::take_over() {
  Ending ending{.exit_code = exit_code::of_signal(SIGKILL), .cut_short = stopping_};
  const auto on_exit = [&](pid_t child, int status) {
    if (child != pid_) return;
    pid_ = -1;
    if (WIFEXITED(status)) ending.exit_code = exit_code::cannot_run;
  };
  ending.survivors = !stop_descendants(Instant(), on_exit, strangers_);
  if (ending.exit_code != exit_code::cannot_run)
    say("the guardian process died, so the command was killed");
  return ending;
}

}  // namespace dlock::cli
