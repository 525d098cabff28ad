#include "cli/ls/cycles.hpp"

#include <gtest/gtest.h>

namespace dlock::cli::ls {
namespace {

LockStatus held_by(const std::string& name, std::int64_t holder, std::int64_t waiter,
                   const std::string& waiters_host = "h") {
  return {.name = name,
          .holders = {{.host = "h", .pid = holder}},
          .waiters = {{.host = waiters_host, .pid = waiter}}};
}

TEST(CyclesTest, EachRingIsToldOnceAndWithoutThoseWhoOnlyWaitForIt) {
  const std::vector locks = {held_by("a", 2, 4),       held_by("b", 3, 2), held_by("c", 4, 3),
                             held_by("tail", 3, 1),    held_by("x", 8, 9), held_by("y", 9, 8),
                             held_by("dead end", 0, 8)};
  const std::vector<std::string> rings = find_cycles(locks, {});
  ASSERT_EQ(rings.size(), 2U);
  EXPECT_EQ(rings[0],
            "possible deadlock: pid 3 on h waits for \"c\", held by pid 4 on h, which waits for "
            "\"a\", held by pid 2 on h, which waits for \"b\", held by pid 3 on h");
}

TEST(CyclesTest, AChainAProcessThatWaitsForItselfAndAPidOfAnotherHostAreNoRings) {
  const std::vector locks = {held_by("a", 1, 2), held_by("b", 2, 3), held_by("own", 3, 3),
                             held_by("c", 3, 1, "elsewhere"),
                             LockStatus{.name = "foreign", .holders = {{}}, .waiters = {{}}}};
  EXPECT_TRUE(find_cycles(locks, {}).empty());
}

}  // namespace
}  // namespace dlock::cli::ls
