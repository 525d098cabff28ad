// Against the real etcdctl lock, which is Go's concurrency.Mutex.
#include <gtest/gtest.h>

#include <csignal>

#include "support/actor.hpp"
#include "support/ensemble.hpp"

namespace dlock::test {
namespace {

TEST(EtcdctlTest, EveryKindExcludesAndWakesBothWays) {
  Etcd etcd;
  const Actor alice(etcd.url() + "/locks", long_lease);
  for (const Lock& ours :
       std::vector<Lock>{alice.client.mutex("job"), alice.client.shared_mutex("job").shared(),
                         alice.client.semaphore("job", 2)}) {
    await("the last watch to go", [&] { return etcd.watches() == 0; });
    Guard guard = ours.acquire();
    Process peer(etcd.control({"lock", "/locks/job"}));
    await("its watch", [&] { return etcd.watches() == 1; });
    EXPECT_EQ(peer.output(), "");
    guard.release();
    peer.await_line("/locks/job/");

    EXPECT_FALSE(ours.try_acquire());
    EXPECT_FALSE(alice.client.holders("job").at(0).token);
    Waiting waiting = alice.queue_for(ours);
    EXPECT_TRUE(eventually([&] { return etcd.watches() > 0; }));
    peer.signal(SIGINT);
    EXPECT_EQ(waiting.get().release(), Release::held);
  }
}

}  // namespace
}  // namespace dlock::test
