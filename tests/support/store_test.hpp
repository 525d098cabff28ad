#pragma once

#include <gtest/gtest.h>

#include "support/actor.hpp"
#include "support/stores.hpp"

/// Skips a test on a store that has declared this lack, and gives its reason.
#define DLOCK_SKIP_IF_DECLARED(lack) \
  if (!GetParam().lack.empty()) GTEST_SKIP() << GetParam().lack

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
  void SetUp() override { DLOCK_SKIP_IF_DECLARED(no_processes); }
};

}  // namespace dlock::test

#define DLOCK_TEST_ON_EVERY_STORE(suite)                                           \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(dlock::test::store_kinds()), \
                           testing::PrintToStringParamName())
