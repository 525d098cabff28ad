// The fence for services.
#include <gtest/gtest.h>

#include <algorithm>
#include <thread>

#include "support/actor.hpp"

namespace dlock::test {
namespace {

TEST(FenceTest, ItAdmitsTheSameOrAGreaterTokenOnly) {
  Fence fence(Token(5));
  const auto enter = [&](std::int64_t token) { static_cast<void>(fence.enter(Token(token))); };
  EXPECT_EQ(error_of([&] { enter(4); }).code(), Errc::stale_token);
  for (const std::int64_t token : {5, 7, 7}) EXPECT_NO_THROW(enter(token));
  EXPECT_TRUE(contains(error_of([&] { enter(6); }).what(), "token 6, as it has seen 7"));
  EXPECT_EQ(error_of([] { static_cast<void>(Fence().enter({})); }).code(), Errc::invalid_argument);
}

TEST(FenceTest, TheCheckAndTheWriteAreOneStep) {
  Fence fence;
  std::vector<std::int64_t> writes;
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (std::int64_t token = 1; token <= 1000; ++token) {
          try {
            const auto pass = fence.enter(Token(token));
            writes.push_back(token);
          } catch (const Error& error) {
            EXPECT_EQ(error.code(), Errc::stale_token);
          }
        }
      });
    }
  }
  EXPECT_TRUE(std::ranges::is_sorted(writes));
  EXPECT_EQ(writes.back(), 1000);
}

}  // namespace
}  // namespace dlock::test
