// Each click on "buy" reaches another server. A lock for each user lets one of them through, and
// users do not wait for each other.
#include <array>
#include <atomic>
#include <thread>

#include "example.hpp"

namespace {

bool one_order_per_user(const std::string& url) {
  std::array<std::atomic<int>, 3> orders{};

  on_servers(url, 5, [&](const dlock::Client& client, int) {
    for (std::size_t user = 0; user < orders.size(); ++user) {
      const auto guard = client.mutex("example:order:user:" + std::to_string(user)).try_acquire();
      if (!guard) continue;            // The user's other click is being served.
      if (orders[user] > 0) continue;  // It has been.
      std::this_thread::sleep_for(5ms);
      ++orders[user];
    }
  });
  std::cout << "3 users clicked 5 times each, and have " << orders[0] << ", " << orders[1]
            << " and " << orders[2] << " orders\n";
  return orders[0] == 1 && orders[1] == 1 && orders[2] == 1;
}

}  // namespace

int main(int argc, char** argv) {
  return run_example(argc, argv, one_order_per_user);
}
