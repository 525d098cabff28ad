// A payment provider delivers one callback six times. The account is credited once, and every
// delivery gets the same receipt.
#include <atomic>
#include <random>

#include "example.hpp"

namespace {

bool payment_callback(const std::string& url) {
  const std::string payment = std::to_string(std::random_device()());
  std::atomic<int> balance = 0;
  std::atomic<int> receipts = 0;

  on_servers(url, 6, [&](const dlock::Client& client, int) {
    // In production, keep the record for longer than the provider keeps trying.
    const dlock::Once once = client.once("example:payment:" + payment, 1min);
    const dlock::Once::Result result =
        once.run([&](const dlock::Guard&) { return "balance " + std::to_string(balance += 100); });
    if (result.value == "balance 100") ++receipts;
  });
  std::cout << receipts << " deliveries were answered alike, and the balance is " << balance
            << '\n';
  return balance == 100 && receipts == 6;
}

}  // namespace

int main(int argc, char** argv) {
  return run_example(argc, argv, payment_callback);
}
