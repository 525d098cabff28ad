// Takes part in one recipe, in a process of its own: dlock_participant URL LEASE_MS RECIPE
//
// The lock is named as the recipe is. It prints "granted TOKEN" and waits for a line; then it
// prints "held: BOOL", lets go, and prints "ended: " and how.
#include <dlock/dlock.hpp>
#include <future>
#include <iostream>
#include <mutex>

namespace dlock::test {
namespace {

using namespace std::chrono_literals;

void hold_until_told(const Guard& guard) {
  std::cout << "granted " << guard.token().value() << '\n' << std::flush;
  std::string line;
  std::getline(std::cin, line);
  std::cout << "held: " << std::boolalpha << guard.held() << '\n' << std::flush;
}

Guard acquire(const Client& client, const std::string& recipe) {
  if (recipe == "reader") return client.shared_mutex(recipe).shared().acquire();
  if (recipe == "writer") return client.shared_mutex(recipe).acquire();
  if (recipe == "semaphore") return client.semaphore(recipe, 1).acquire();
  if (recipe == "multi") return client.multi_lock({recipe, "multi too"}).acquire();
  if (recipe == "election") return client.election(recipe).campaign("the participant");
  std::promise<Guard> promise;
  std::future<Guard> granted = promise.get_future();
  client.mutex(recipe).async_acquire(
      [promise = std::move(promise)](std::error_code, Guard guard) mutable {
        promise.set_value(std::move(guard));
      });
  return granted.get();
}

/// Whether the lock was held to the end.
bool take_part(const Client& client, const std::string& recipe) {
  try {
    if (recipe == "once") {
      const auto job = [](const Guard& guard) {
        hold_until_told(guard);
        return "the participant";
      };
      return client.once(recipe, 1h).run(job).ran;
    }
    if (recipe == "recursive") {
      RecursiveMutex mutex = client.recursive_mutex(recipe);
      const std::scoped_lock outer(mutex);
      hold_until_told(mutex.guard());
      const std::scoped_lock inner(mutex);
      return true;
    }
  } catch (const Error& error) {
    if (error.code() != Errc::lease_expired && error.code() != Errc::not_recorded) throw;
    return false;
  }
  Guard guard = acquire(client, recipe);
  hold_until_told(guard);
  return guard.release() != Release::lost;
}

}  // namespace
}  // namespace dlock::test

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    const dlock::Client client(words.at(0),
                               {.lease = std::chrono::milliseconds(std::stoi(words.at(1)))});
    const bool held = dlock::test::take_part(client, words.at(2));
    std::cout << "ended: " << (held ? "held" : "lost") << '\n' << std::flush;
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
