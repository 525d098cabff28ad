#pragma once

#include <gtest/gtest.h>

#include "support/actor.hpp"
#include "support/stores.hpp"

namespace dlock::test {

// GoogleTest looks for this name.
inline void PrintTo(const StoreKind& kind, std::ostream* out) {
  *out << kind.name;
}

/// A test that runs once on each store, with a fresh one.
class StoreTest : public testing::TestWithParam<StoreKind> {
 protected:
  [[nodiscard]] Actor actor(std::chrono::milliseconds lease = long_lease,
                            ClientOptions options = {}) const {
    return {store->url(), lease, std::move(options)};
  }

  std::unique_ptr<TestStore> store = GetParam().start();
};

/// The same, for a test whose clients are separate processes.
class ProcessTest : public StoreTest {
 protected:
  void SetUp() override {
    if (!GetParam().no_processes.empty()) GTEST_SKIP() << GetParam().no_processes;
  }
};

}  // namespace dlock::test

#define DLOCK_TEST_ON_EVERY_STORE(suite)                                           \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(dlock::test::store_kinds()), \
                           testing::PrintToStringParamName())
