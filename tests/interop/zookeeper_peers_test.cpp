// Against the real Curator and the real kazoo, from Debian's packages.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include "support/actor.hpp"
#include "support/ensemble.hpp"
#include "support/zk_connection.hpp"

namespace dlock::test {
namespace {

/// Obeys the same lines as CuratorPeer.java.
Words kazoo_peer(const std::string& host) {
  return {"/usr/bin/python3", "-uc",
          fmt::format("from kazoo.client import KazooClient\n"
                      "zk = KazooClient('{}'); zk.start()\n"
                      "locks = dict(mutex=zk.Lock('/job'), writer=zk.WriteLock('/job'), "
                      "reader=zk.ReadLock('/job'))\n"
                      "while True:\n"
                      "    kind, order = input().split(); lock = locks[kind]\n"
                      "    print('=', lock.release() if order == 'release' else "
                      "lock.acquire(order == 'wait'))",
                      host)};
}

class ZooKeeperPeersTest : public testing::TestWithParam<std::string> {
 protected:
  bool order(const std::string& kind, const std::string& what) {
    peer.type(kind + ' ' + what + '\n');
    return peer.await_line("= ") == "True";
  }

  /// The peer's `kind` and `ours` exclude and wake each other.
  void expect_conflict(const Actor& actor, const Lock& ours, const std::string& kind) {
    SCOPED_TRACE(kind);
    Guard guard = ours.acquire();
    EXPECT_FALSE(order(kind, "try"));
    const std::size_t nodes = zk.children("/job").size();
    peer.type(kind + " wait\n");
    await("the peer's node", [&] { return zk.children("/job").size() > nodes; });
    guard.release();
    EXPECT_EQ(peer.await_line("= "), "True");

    EXPECT_FALSE(ours.try_acquire());
    Waiting waiting = actor.queue_for(ours);
    EXPECT_TRUE(eventually([&] { return server.counts()[1] > 0; })) << "dlock set no watch";
    order(kind, "release");
    EXPECT_EQ(waiting.get().release(), Release::held);
  }

  ZooKeeper server;
  ZkConnection zk{server.port()};
  Process peer{GetParam() == "kazoo"
                   ? kazoo_peer(server.host())
                   : java({DLOCK_SOURCE_DIR "/tests/interop/CuratorPeer.java", server.host()})};
};
INSTANTIATE_TEST_SUITE_P(, ZooKeeperPeersTest, testing::Values("curator", "kazoo"),
                         [](const auto& test) { return test.param; });

TEST_P(ZooKeeperPeersTest, EachKindExcludesAndWakesBothWaysAndReadersShare) {
  const Actor alice(server.url() + "?peers=" + GetParam(), long_lease);
  const SharedMutex ours = alice.client.shared_mutex("job");
  for (const char* kind : {"mutex", "writer", "reader"}) expect_conflict(alice, ours, kind);
  expect_conflict(alice, alice.client.semaphore("job", 2), "mutex");
  expect_conflict(alice, ours.shared(), "writer");

  const Guard reading = ours.shared().acquire();
  EXPECT_TRUE(order("reader", "try"));
  EXPECT_TRUE(ours.shared().try_acquire());
  // The documented exception: kazoo's plain Lock ignores readers, its own included.
  EXPECT_EQ(order("mutex", "try"), GetParam() == "kazoo");
}

TEST_P(ZooKeeperPeersTest, WithoutTheOptionOnlyCuratorsMutexIsSharedAndOthersAreWarnedOf) {
  const Actor alice(server.url(), long_lease);
  if (GetParam() == "curator") expect_conflict(alice, alice.client.mutex("job"), "mutex");
  ASSERT_TRUE(order("writer", "try"));
  EXPECT_FALSE(alice.try_take("job"));
  EXPECT_TRUE(contains(alice.events.await(Event::Kind::warning).message, "?peers=" + GetParam()));
}

}  // namespace
}  // namespace dlock::test
