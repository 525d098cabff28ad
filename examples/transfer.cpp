// Transfers lock both accounts, in whichever order they name them, and never deadlock.
#include <array>
#include <atomic>

#include "example.hpp"

namespace {

std::string lock_of(std::size_t account) {
  return "example:account:" + std::to_string(account);
}

bool transfer(const std::string& url) {
  std::array<std::atomic<int>, 3> balances = {100, 100, 100};

  on_servers(url, 6, [&](const dlock::Client& client, int number) {
    const auto from = static_cast<std::size_t>(number % 3);
    const std::size_t to = (from + (number < 3 ? 1 : 2)) % 3;
    const dlock::MultiLock both = client.multi_lock({lock_of(from), lock_of(to)});
    for (int i = 0; i < 10; ++i) {
      const dlock::Guard guard = both.acquire();
      balances[from] = balances[from] - number;
      balances[to] = balances[to] + number;
    }
  });
  const int total = balances[0] + balances[1] + balances[2];
  std::cout << "after 60 transfers the accounts hold " << total << " of the 300 they began with\n";
  return total == 300;
}

}  // namespace

int main(int argc, char** argv) {
  return run_example(argc, argv, transfer);
}
