#include "simulation/world.hpp"

#include <algorithm>
#include <cstdlib>

namespace dlock::sim {
namespace {

World* the_world = nullptr;

}  // namespace

World& world() {
  return *the_world;
}

Time Machine::when(Instant instant) const {
  const Duration run = instant.time_since_epoch() - offset;
  if (run >= doomsday) return doomsday;
  if (run <= 0s) return {};
  Time time = std::chrono::floor<Time>(run / (1 + drift / 1e6)) - 2ns;
  while (clock(time) < instant) ++time;
  return time;
}

World::World(std::uint64_t seed, bool traced)
    : random_(seed), traced_(traced), here_(&add_machine("world", {})) {
  the_world = this;
}

World::~World() {
  the_world = nullptr;
}

Machine& World::add_machine(std::string name, Duration most_offset) {
  return machines_.emplace_back(Machine{.name = std::move(name),
                                        .offset = 1000h + up_to(most_offset),
                                        .drift = one_of({-4900, -100, 0, 100, 4900})});
}

void World::at(Time time, Machine& machine, std::function<void()> action) {
  if (time >= doomsday) return;
  events_.push_back({.time = std::max(time, now_),
                     .number = ++events_made_,
                     .machine = &machine,
                     .action = std::move(action)});
  std::ranges::push_heap(events_, std::less());
}

bool World::step() {
  while (!events_.empty()) {
    std::ranges::pop_heap(events_, std::less());
    if (Event& next = events_.back(); next.time < next.machine->paused_until) {
      next.time = next.machine->paused_until;
      std::ranges::push_heap(events_, std::less());
      continue;
    }
    const Event event = std::move(events_.back());
    events_.pop_back();
    now_ = event.time;
    here_ = event.machine;
    digest_ = digest_ * 1'000'003 + static_cast<std::uint64_t>(now_.count());
    ++steps_;
    event.action();
    return true;
  }
  return false;
}

void World::start_thread(Machine& machine, std::function<void()> body) {
  wake(threads_.emplace_back(machine, std::move(body)));
}

void World::resume(Fiber& thread) {
  thread_ = &thread;
  thread.resume();
  thread_ = nullptr;
}

void World::wake(Fiber& thread) {
  at(now_ + up_to(20us), thread.machine(), [this, &thread] { resume(thread); });
}

void World::park(Time limit) {
  if (thread_ == nullptr) fail("simulator", "something blocked outside a thread");
  at(limit, *here_, [this, thread = thread_] { resume(*thread); });
  thread_->suspend();
}

void World::sleep(Duration span, const std::stop_token& cancel) {
  const std::stop_callback rouse(cancel, [this, thread = thread_] { wake(*thread); });
  const Time until = now_ + span;
  for (Time limit = until; now_ < until && !cancel.stop_requested(); limit = doomsday) park(limit);
}

bool World::threads_left() const {
  return !std::ranges::all_of(threads_, &Fiber::ended);
}

void World::trouble(Machine& machine, Time until) {
  machine.troubled_until = std::max(machine.troubled_until, until);
  troubled_until_ = std::max(troubled_until_, until);
  if (machine.is_server) servers_troubled_until_ = std::max(servers_troubled_until_, until);
}

void World::print(std::string_view line) const {
  fmt::print("{:11.6f} {:6} {}\n", std::chrono::duration<double>(now_).count(), here_->name, line);
}

void World::fail(std::string_view promise, std::string_view what) const {
  print(fmt::format("BROKEN: {}: {}", promise, what));
  std::fflush(stdout);
  std::_Exit(1);  // Its threads are in the middle of calls that cannot be unwound.
}

}  // namespace dlock::sim
