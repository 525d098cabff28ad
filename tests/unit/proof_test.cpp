// From when a ZooKeeper session may be counted.
#include "stores/zk/proof.hpp"

#include <gtest/gtest.h>

namespace dlock::detail::zk {
namespace {

using namespace std::chrono_literals;

constexpr Instant opened = Instant(1000s);
constexpr Duration timeout = 40s;  // Half a tick is at most 10 s.

TEST(ProofTest, AWriteProvesOnlyWhatWasAnsweredMoreThanHalfATickBeforeIt) {
  Proof proof(opened);
  proof.on_connected();
  proof.on_answered(opened + 1s, opened + 2s, timeout);
  proof.on_answered(opened + 5s, opened + 6s, timeout);
  EXPECT_EQ(proof.proved_by(opened + 12s, timeout), opened);
  EXPECT_EQ(proof.proved_by(opened + 14s, timeout), opened + 1s);
  EXPECT_EQ(proof.proved_by(opened + 18s, timeout), opened + 5s);
}

TEST(ProofTest, ANewConnectionCountsFromTheLastRequestBeforeIt) {
  Proof proof(opened);
  proof.on_connected();
  proof.on_answered(opened + 1s, opened + 2s, timeout);
  proof.on_dropped(opened + 3s);
  EXPECT_EQ(proof.proved_by(opened + 4s, timeout), opened);
  proof.on_connected();
  EXPECT_EQ(proof.proved_by(opened + 30s, timeout), opened + 3s);
}

}  // namespace
}  // namespace dlock::detail::zk
