// Shared claims and permits, through the private interface that the recipes are built on.
#include "core/session.hpp"
#include "support/faults.hpp"
#include "support/store_test.hpp"

namespace dlock::test {
namespace {

using detail::Mode;
using detail::Session;
using detail::Terms;

constexpr Terms exclusive{};
constexpr Terms shared{.mode = Mode::shared};
constexpr Terms one_of_two{.mode = Mode::permit, .limit = 2};

/// An actor that can claim the name "job" on any terms.
struct Claimant {
  [[nodiscard]] std::optional<Guard> attempt(Terms terms) const {
    return Session::of(actor.client).acquire("job", terms, {}, detail::for_ever, {});
  }
  [[nodiscard]] Guard take(Terms terms) const { return attempt(terms).value(); }
  [[nodiscard]] Waiting queue(Terms terms) const {
    return actor.queue([client = actor.client, terms](const std::stop_token& cancel) {
      return Session::of(client)
          .acquire("job", terms, detail::for_ever, detail::for_ever, cancel)
          .value();
    });
  }

  Actor actor;
};

class ModesTest : public StoreTest {
 protected:
  Claimant alice{actor()};
  Claimant bob{actor()};
};
DLOCK_TEST_ON_EVERY_STORE(ModesTest);

TEST_P(ModesTest, ReadersShareAndDoNotPassAWaitingWriter) {
  Guard first = alice.take(shared);
  Guard second = bob.take(shared);
  EXPECT_EQ(alice.actor.client.holders("job").size(), 2U);
  EXPECT_FALSE(bob.attempt(exclusive));
  Waiting writer = bob.queue(exclusive);
  EXPECT_FALSE(alice.attempt(shared));

  EXPECT_EQ(second.release(), Release::held);
  EXPECT_EQ(alice.actor.client.holders("job").at(0).token, first.token());
  EXPECT_EQ(first.release(), Release::held);
  EXPECT_GT(writer.get().token(), second.token());
}

TEST_P(ModesTest, AfterAWriterAllReadersUpToTheNextWriterEnterTogether) {
  Guard writer = alice.take(exclusive);
  Waiting first = alice.queue(shared);
  Waiting second = bob.queue(shared);
  Waiting next_writer = bob.queue(exclusive);
  Waiting third = alice.queue(shared);

  writer.release();
  EXPECT_EQ(alice.actor.client.holders("job").size(), 2U);
  const Guard one = first.get();
  const Guard two = second.get();
  EXPECT_FALSE(third.done());
  next_writer.cancel();
  EXPECT_GT(third.get().token(), writer.token());
}

TEST_P(ModesTest, PermitsAdmitUpToTheirLimitAndMixWithNothing) {
  Guard first = alice.take(one_of_two);
  EXPECT_FALSE(bob.attempt(shared));
  EXPECT_FALSE(bob.attempt(exclusive));
  Guard second = bob.take(one_of_two);
  Waiting third = alice.queue(one_of_two);
  Waiting fourth = bob.queue(one_of_two);

  EXPECT_EQ(second.release(), Release::held);
  second = third.get();
  EXPECT_EQ(alice.actor.client.holders("job").size(), 2U);
  EXPECT_FALSE(fourth.done());
  first.release();
  fourth.get().release();
  second.release();
  EXPECT_LE(store->entries(), 1U);
}

TEST_P(ModesTest, APermitWithAnotherLimitIsRefusedWithBothNumbers) {
  const auto other_limit = [this] {
    static_cast<void>(bob.attempt({.mode = Mode::permit, .limit = 7}));
  };
  Guard holder = alice.take(one_of_two);
  EXPECT_TRUE(contains(error_of(other_limit).what(), "limit of 2, not 7"));
  holder.release();

  holder = alice.take(exclusive);
  const Waiting reader = alice.queue(shared);
  const Waiting permit = alice.queue(one_of_two);
  EXPECT_EQ(error_of(other_limit).code(), Errc::invalid_argument);
}

TEST_P(ModesTest, SharedClaimsAndPermitsAreRenewedAndLapseOneByOne) {
  for (const Terms terms : {shared, one_of_two}) {
    Faults faults(store->url());
    const Claimant carol{Actor(faults.connect(), short_lease)};
    Guard lasting = alice.take(terms);
    const Guard lapsing = carol.take(terms);
    carol.actor.events.await(Event::Kind::renewed, 4);
    EXPECT_EQ(alice.actor.client.holders("job").size(), 2U);

    faults.cut_off();
    Waiting writer = bob.queue(exclusive);
    EXPECT_EQ(lasting.release(), Release::held);
    Guard guard = writer.get();
    EXPECT_FALSE(lapsing.held());
    EXPECT_EQ(guard.release(), Release::held);
    faults.heal();
  }
}

}  // namespace
}  // namespace dlock::test
