#include <mutex>
#include <thread>

#include "support/store_test.hpp"

namespace dlock::test {
namespace {

class RecursiveTest : public StoreTest {
 protected:
  Actor alice = actor(short_lease);
  RecursiveMutex mutex = alice.client.recursive_mutex("job");
};
DLOCK_TEST_ON_EVERY_STORE(RecursiveTest);

TEST_P(RecursiveTest, ReentryThroughAnyObjectKeepsOneClaimUntilTheLastUnlock) {
  RecursiveMutex other_object = alice.client.recursive_mutex("job");
  mutex.lock();
  const Token token = mutex.guard().token();
  const Actor bob = actor();
  Waiting rival = bob.queue_for("job");
  EXPECT_TRUE(mutex.try_lock());
  other_object.lock();
  EXPECT_EQ(other_object.guard().token(), token);

  mutex.unlock();
  mutex.unlock();
  EXPECT_EQ(alice.client.holders("job").at(0).token, token);
  other_object.unlock();
  EXPECT_GT(rival.get().token(), token);
  alice.events.await(Event::Kind::released);
  EXPECT_EQ(alice.events.of(Event::Kind::granted).size(), 1U);
}

TEST_P(RecursiveTest, AnotherThreadNeitherEntersNorUnlocks) {
  const std::scoped_lock lock(mutex);
  std::jthread([this] {
    EXPECT_FALSE(mutex.try_lock_for(10ms));
    EXPECT_EQ(error_of([&] { mutex.unlock(); }).code(), Errc::misuse);
    EXPECT_EQ(error_of([&] { static_cast<void>(mutex.guard()); }).code(), Errc::misuse);
  }).join();
  EXPECT_FALSE(actor().try_take("job"));
}

TEST_P(RecursiveTest, ALockLastsUntilUnlockThoughItsObjectIsDestroyed) {
  alice.client.recursive_mutex("other").lock();
  EXPECT_FALSE(alice.try_take("other"));
  alice.client.recursive_mutex("other").unlock();
  EXPECT_TRUE(alice.try_take("other"));
}

TEST_P(RecursiveTest, ALostLockIsNotReentered) {
  mutex.lock();
  store->drop_holder("job");
  alice.events.await(Event::Kind::lost);
  EXPECT_EQ(error_of([&] { mutex.lock(); }).code(), Errc::claim_dropped);
  mutex.unlock();
  const std::scoped_lock lock(mutex);
  EXPECT_TRUE(mutex.guard().held());
}

}  // namespace
}  // namespace dlock::test
