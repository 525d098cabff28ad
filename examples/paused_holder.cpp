// A holder stalls between reading and writing, and the lock passes on. No lock can stop its late
// write; the resource does, by checking tokens.
#include "example.hpp"

namespace {

class Stock {
 public:
  int read(dlock::Token token) {
    const auto pass = fence_.enter(token);  // Reads show their token too.
    return count_;
  }

  void write(dlock::Token token, int count) {
    const auto pass = fence_.enter(token);
    count_ = count;
  }

 private:
  dlock::Fence fence_;
  int count_ = 10;
};

bool paused_holder(const std::string& url) {
  Stock stock;

  // max_hold stands in for a pause that outlasts the lease.
  const dlock::Guard stalled =
      dlock::Client(url, {.notice = 10ms}).mutex("example:stock:7", {.max_hold = 50ms}).acquire();
  const int seen_long_ago = stock.read(stalled.token());

  const dlock::Guard successor = dlock::Client(url).mutex("example:stock:7").acquire();
  stock.write(successor.token(), stock.read(successor.token()) - 3);

  try {
    stock.write(stalled.token(), seen_long_ago - 1);
  } catch (const dlock::Error& error) {
    std::cout << error.what() << '\n';
  }
  std::cout << "the stock is " << stock.read(successor.token()) << ", as the successor left it\n";
  return stock.read(successor.token()) == 7;
}

}  // namespace

int main(int argc, char** argv) {
  return run_example(argc, argv, paused_holder);
}
