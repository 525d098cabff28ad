#include "cli/guardian.hpp"

#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>

#include "cli/exit_codes.hpp"
#include "cli/process_tree.hpp"
#include "cli/reporter.hpp"

namespace dlock::cli {

using detail::BootClock;
using detail::Instant;

Guardian::Guardian(const std::vector<std::string>& command, detail::Duration notice)
    : notice_(notice) {
  adopt_orphans();
  std::array<int, 2> ends{};
  detail::checked(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()),
                  "socketpair");
  socket_ = detail::Descriptor(ends[0]);
  const detail::Descriptor other_end(ends[1]);
  pid_ = detail::checked(::fork(), "fork");
  if (pid_ == 0) {
    socket_ = {};
    be_guardian(other_end, command, notice);
  }
}

Guardian::~Guardian() {
  socket_ = {};
  if (pid_ <= 0) return;
  ::kill(pid_, SIGCONT);
  ::waitpid(pid_, nullptr, 0);
}

void Guardian::send(const Order& order, const std::string& payload) {
  std::string message(sizeof order, '\0');
  std::memcpy(message.data(), &order, sizeof order);
  message += payload;
  // A guardian that does not read is stopped or dead, and ending() deals with both.
  ::send(socket_.get(), message.data(), message.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

void Guardian::start(const std::vector<std::string>& variables, Instant valid_until) {
  std::string payload;
  for (const std::string& variable : variables) payload.append(variable).push_back('\0');
  valid_until_ = valid_until;
  send({.kind = Order::Kind::start, .valid_until = valid_until}, payload);
}

void Guardian::extend(Instant valid_until) {
  if (valid_until <= valid_until_) return;
  valid_until_ = valid_until;
  send({.kind = Order::Kind::extend, .valid_until = valid_until});
}

void Guardian::pass_on(int signal) {
  send({.kind = Order::Kind::signal, .signal = signal});
}

void Guardian::stop() {
  if (take_over_at_ != detail::never) return;
  take_over_at_ = stop_deadline(BootClock::now(), valid_until_, notice_) - kill_margin(notice_) / 2;
  send({.kind = Order::Kind::stop});
}

std::optional<Ending> Guardian::ending() {
  Ending ending;
  auto size = ::recv(socket_.get(), &ending, sizeof ending, MSG_DONTWAIT);
  // If the guardian left an order unread, that is reported first.
  if (size < 0 && errno == ECONNRESET)
    size = ::recv(socket_.get(), &ending, sizeof ending, MSG_DONTWAIT);
  if (size > 0) return ending;
  const bool guardian_lives = size < 0 && errno == EAGAIN;
  if (guardian_lives && BootClock::now() < take_over_at_) return std::nullopt;

  ending = take_over();
  if (!ending.cut_short) say("the guardian process died, so the command was killed");
  return ending;
}

Ending Guardian::take_over() {
  Ending ending{.exit_code = exit_code::of_signal(SIGKILL),
                .cut_short = take_over_at_ != detail::never};
  ending.survivors = !stop_descendants(Instant(), [&](pid_t child, int status) {
    if (child != pid_) return;
    pid_ = -1;
    if (WIFEXITED(status)) ending.exit_code = exit_code::cannot_run;
  });
  return ending;
}

}  // namespace dlock::cli
