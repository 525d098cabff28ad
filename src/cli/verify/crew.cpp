#include "cli/verify/crew.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <climits>

namespace dlock::cli::verify {

using detail::checked;

static_assert(sizeof(Entry) <= PIPE_BUF);

Crew::Crew(Plan& plan, History& history) : plan_(&plan), history_(&history) {
  std::array<int, 2> ends{};
  checked(pipe(ends.data()), "pipe");
  entries_ = detail::Descriptor(ends[0]);
  entries_in_ = detail::Descriptor(ends[1]);
  checked(fcntl(entries_.get(), F_SETFL, O_NONBLOCK), "fcntl");
  void* const shared =
      mmap(nullptr, sizeof(Fences), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  checked(shared == MAP_FAILED ? -1 : 0, "mmap");
  plan.fences = new (shared) Fences();
}

Crew::~Crew() {
  for (Member& member : members_) {
    kill(member);
    waitpid(member.pid, nullptr, 0);
  }
  munmap(plan_->fences, sizeof(Fences));
}

void Crew::hire(Task task, std::size_t seat) {
  const auto number = static_cast<std::uint32_t>(history_->workers.size());
  history_->workers.push_back({.seat = seat});
  const pid_t parent = getpid();
  const pid_t pid = checked(fork(), "fork");
  if (pid > 0) {
    members_.push_back({.pid = pid, .number = number});
    return;
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) std::_Exit(0);
  setpgid(0, 0);  // Ctrl-Z must not pause it unnoted.
  // It keeps no inherited socket, so that all which it disconnects are its own.
  constexpr int own = STDERR_FILENO + 1;
  dup2(entries_in_.get(), own);
  closefrom(own + 1);
  const int null = open("/dev/null", O_RDWR);
  if (null < 0) std::_Exit(1);
  for (int stream = STDIN_FILENO; stream < own; ++stream) dup2(null, stream);
  Journal journal(own, number);
  work(*plan_, task, journal);
  std::_Exit(0);
}

void Crew::read_entries() {
  for (Entry entry; ::read(entries_.get(), &entry, sizeof entry) > 0;) history_->add(entry);
}

void Crew::collect() {
  read_entries();
  std::erase_if(members_, [this](const Member& member) {
    int status = 0;
    if (waitpid(member.pid, &status, WNOHANG) == 0) return false;
    read_entries();
    const bool died = status != 0 && member.killed_at == never;
    // When that was is not known, so what it held is left out.
    history_->close(member.number, died ? Instant() : std::min(member.killed_at, BootClock::now()));
    if (died && !history_->failure) {
      history_->failure.emplace(
          Errc::unavailable,
          fmt::format("worker {} has died by itself, with wait status {}; if nothing on this host "
                      "has killed it, that is a bug in dlock",
                      member.number, status));
    }
    return true;
  });
}

Instant Crew::torment() {
  const Instant now = BootClock::now();
  if (next_fault_ == never) next_fault_ = now + plan_->lease / 2;
  if (now < next_fault_ || members_.empty()) return next_fault_;
  next_fault_ = now + plan_->lease;
  if (paused_) {
    end_pause();
  } else if (Member& victim = members_[random_() % members_.size()]; victim.killed_at == never) {
    strike(victim, now);
  }
  return next_fault_;
}

void Crew::strike(Member& member, Instant now) {
  using Kind = Fault::Kind;
  constexpr std::array turns = {Kind::pause, Kind::disconnect, Kind::kill};
  const Kind kind = turns.at(history_->faults.size() % turns.size());
  history_->faults.push_back({.kind = kind, .worker = member.number, .from = now, .to = now});
  history_->workers[member.number].troubles.push_back(now);
  if (kind == Kind::pause) {
    ::kill(member.pid, SIGSTOP);
    paused_ = member.number;
    // By turns past its leases, and just short of their end.
    next_fault_ = now + plan_->lease * (history_->faults.size() % 2 == 1 ? 6 : 3) / 4;
  } else if (kind == Kind::disconnect) {
    ::kill(member.pid, disconnect_signal);
  } else {
    kill(member);
    hire(Task::contend, history_->workers[member.number].seat);
  }
}

void Crew::end_pause() {
  const std::optional<std::uint32_t> number = std::exchange(paused_, std::nullopt);
  if (!number) return;
  for (const Member& member : members_) {
    if (member.number == *number) ::kill(member.pid, SIGCONT);
  }
  history_->faults.back().to = BootClock::now();
  history_->workers[*number].troubles.push_back(history_->faults.back().to);
}

void Crew::kill(Member& member) {
  member.killed_at = std::min(member.killed_at, BootClock::now());
  ::kill(member.pid, SIGKILL);
}

void Crew::ask_to_quit() {
  end_pause();
  for (const Member& member : members_) ::kill(member.pid, quit_signal);
}

void Crew::kill_all() {
  std::ranges::for_each(members_, kill);
}

}  // namespace dlock::cli::verify
