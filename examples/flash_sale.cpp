// Eight servers sell from one stock, and never more than there is.
// With --database after a postgres:// or mysql:// URL, it compares the database's own defences.
#include <atomic>
#include <thread>

#include "database/defences.hpp"
#include "example.hpp"

namespace {

bool flash_sale(const std::string& url) {
  std::atomic<int> stock = 20;  // Stands for a row that is read, and written in a second step.
  std::atomic<int> sold = 0;

  on_servers(url, 8, [&](const dlock::Client& client, int) {
    const dlock::Mutex item = client.mutex("example:stock:42");
    for (int customer = 0; customer < 10; ++customer) {
      const dlock::Guard guard = item.acquire();
      const int left = stock;
      if (left == 0) continue;
      std::this_thread::sleep_for(1ms);
      stock = left - 1;
      ++sold;
    }
  });
  std::cout << "80 customers wanted one of 20 items, and " << sold << " were sold\n";
  return sold == 20;
}

}  // namespace

int main(int argc, char** argv) {
  const bool in_database = argc > 2 && std::string_view(argv[2]) == "--database";
  return run_example(argc, argv, in_database ? compare_defences : flash_sale);
}
