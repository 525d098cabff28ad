// The programs in examples/, which check their own results.
#include <filesystem>

#include "support/store_test.hpp"

namespace dlock::test {
namespace {

using ExamplesTest = StoreTest;
DLOCK_TEST_ON_EVERY_STORE(ExamplesTest);

TEST_P(ExamplesTest, EachOneSucceedsAndCanBeRunAgain) {
  int count = 0;
  for (const auto& file : std::filesystem::directory_iterator(DLOCK_SOURCE_DIR "/examples")) {
    if (file.path().extension() != ".cpp") continue;
    const bool runs = file.path().stem() != "api_limit" || GetParam().no_permits.empty();
    for (int run = 0; run < 2 && runs; ++run) {
      Process example({(DLOCK_EXAMPLES_DIR / file.path().stem()).string(), store->url()});
      EXPECT_EQ(example.wait(), 0) << file << example.output() << example.errors();
    }
    ++count;
  }
  EXPECT_GE(count, 7);
}

}  // namespace
}  // namespace dlock::test
