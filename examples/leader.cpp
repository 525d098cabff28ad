// One server leads, another takes over when it resigns, and a bystander follows who leads.
#include "example.hpp"

namespace {

bool leader(const std::string& url) {
  const auto election = [&url] { return dlock::Client(url).election("example:scheduler"); };

  // A real leader works until its guard's stop token fires, and then campaigns again.
  dlock::Guard first = election().campaign("10.0.0.1:8080");
  auto second =
      std::async(std::launch::async, [&] { return election().campaign("10.0.0.2:8080"); });

  const dlock::Election bystander = election();
  const std::optional<dlock::Leader> before = bystander.leader();
  first.release();
  std::optional<dlock::Leader> after = bystander.watch(before);
  while (!after) after = bystander.watch(after);

  if (before) std::cout << before->value << " resigned, and " << after->value << " leads\n";
  return before && after->token == second.get().token();
}

}  // namespace

int main(int argc, char** argv) {
  return run_example(argc, argv, leader);
}
