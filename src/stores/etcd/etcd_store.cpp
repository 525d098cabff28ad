#include "stores/etcd/etcd_store.hpp"

#include <etcd.pb.h>
#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "core/queue/spelling.hpp"
#include "stores/etcd/administration.hpp"
#include "stores/etcd/conditions.hpp"
#include "stores/etcd/records.hpp"
#include "stores/etcd/watcher.hpp"

namespace dlock::detail::etcd {
namespace {

using queue::Round;
using std::chrono::seconds;

/// etcd's default for --max-txn-ops.
constexpr std::size_t most_steps = 128;

/// One step of a round, and what to do with its outcome.
struct Part {
  wire::Step step;
  std::function<void(const wire::Outcome&, Token revision)> take;
  std::optional<Failure>* failure;
};

class EtcdBackend final : public queue::Backend {
 public:
  EtcdBackend(Settings settings, const StoreContext& context, queue::Stir stir)
      : settings_(std::move(settings)),
        asked_(std::chrono::ceil<seconds>(context.timing.lease)),
        cluster_(settings_, context.timing),
        watcher_(cluster_, settings_.prefix, std::move(stir)) {}
  EtcdBackend(const EtcdBackend&) = delete;
  EtcdBackend& operator=(const EtcdBackend&) = delete;

  ~EtcdBackend() override {
    try {
      wire::Done done;
      if (lease_.id() != 0 && cluster_.connected())
        cluster_.call("Lease/LeaseRevoke", lease_, done);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it ends by itself.
    }
  }

  /// The lease is renewed only here, so that of an idle client ends, and its strays with it.
  queue::SessionTerms open() override {
    const Instant now = BootClock::now();
    wire::Lease lease;
    if (lease_.id() != 0 && now - renewed_at_ > granted_ / 20) {
      if (cluster_.call("Lease/LeaseKeepAlive", lease_, lease) && lease.seconds() > 0) {
        renewed_at_ = now;
        renewed_in_term_ = lease.header().raft_term();
      } else {
        lease_.clear_id();
      }
    }
    if (lease_.id() == 0) {
      wire::NewLease wish;
      wish.set_seconds(asked_.count());
      cluster_.call("Lease/LeaseGrant", wish, lease);
      if (lease.id() == 0 || lease.seconds() <= 0)
        throw StoreError({.message = "etcd gave no lease"});
      lease_.set_id(lease.id());
      granted_ = seconds(std::min<std::int64_t>(lease.seconds(), 1 << 20));
      renewed_at_ = proved_at_ = now;
      renewed_in_term_ = lease.header().raft_term();
    }
    return {.id = lease_.id(), .lease = granted_, .surprise = surprise()};
  }

  void exchange(Round& round) override {
    round.checks_passed = true;
    for (std::span rest(round.checks); !rest.empty() && round.checks_passed;) {
      const std::span some = rest.first(std::min(rest.size(), most_steps));
      rest = rest.subspan(some.size());
      round.checks_passed = all_there(some);
    }
    std::vector<Part> parts;
    parts.reserve(round.removals.size() + round.creations.size() + round.listings.size());
    for (queue::Removal& removal : round.removals) parts.push_back(part_for(removal));
    for (queue::Creation& creation : round.creations) parts.push_back(part_for(creation));
    for (queue::Listing& listing : round.listings) parts.push_back(part_for(listing));
    for (std::span rest(parts); !rest.empty();) {
      const std::span some = rest.first(std::min(rest.size(), most_steps));
      rest = rest.subspan(some.size());
      if (!commit_together(some))
        std::ranges::for_each(some, [this](Part& part) { commit_alone(part); });
    }
    round.safe_from = proved_at_;
  }

  void describe(std::span<queue::Contender> /*contenders*/) override {}

  void watch(const std::string& name, const std::vector<std::string>& keys) override {
    watcher_.set_wanted(name, !keys.empty());
  }

  std::optional<Record> read_record(const std::string& name) override {
    return etcd::read_record(cluster_, settings_.prefix, name);
  }

  bool write_record(const std::string& name, const queue::Node& holder,
                    const Record& record) override {
    return etcd::write_record(cluster_, settings_.prefix, name, holder, record);
  }

  Survey administer(const Request& request) override {
    return etcd::administer(cluster_, settings_, request, surprise());
  }

  void tend() override { watcher_.tend(); }

 private:
  [[nodiscard]] std::string surprise() const {
    if (granted_ == asked_) return {};
    return fmt::format(
        "etcd changed the lease from {} to {}, the least that its election "
        "timeout allows; ask for that or more",
        detail::describe(asked_), detail::describe(granted_));
  }

  [[nodiscard]] std::string own_start() const { return fmt::format("{:x}-", lease_.id()); }

  static Part part_for(queue::Removal& removal) {
    Part part{.step = {},
              .take = [&removal](const wire::Outcome& outcome,
                                 Token) { removal.found = outcome.deleted().count() > 0; },
              .failure = &removal.failure};
    part.step.mutable_remove()->set_key(removal.node.key);
    return part;
  }

  Part part_for(queue::Creation& creation) const {
    creation.node.key = fmt::format("{}{}/{}{}", settings_.prefix, creation.claim->name,
                                    own_start(), creation.serial);
    Part part{.step = {},
              .take = [&creation](const wire::Outcome&,
                                  Token revision) { creation.node.token = revision; },
              .failure = &creation.failure};
    wire::Put& put = *part.step.mutable_put();
    put.set_key(creation.node.key);
    put.set_value(creation.owner);
    put.set_lease(lease_.id());
    return part;
  }

  Part part_for(queue::Listing& listing) const {
    Part part{.step = {},
              .take = [this, &listing](const wire::Outcome& outcome,
                                       Token) { read(outcome.found(), listing); },
              .failure = &listing.failure};
    part.step.mutable_read()->set_key(settings_.prefix + listing.name + '/');
    part.step.mutable_read()->set_end(settings_.prefix + listing.name + '0');
    return part;
  }

  void read(const wire::Found& found, queue::Listing& listing) const {
    const std::string own = own_start();
    const std::size_t start = settings_.prefix.size() + listing.name.size() + 1;
    for (const wire::Entry& entry : found.entries()) {
      const std::string_view last =
          std::string_view(entry.key()).substr(std::min(start, entry.key().size()));
      if (last.find('/') != std::string_view::npos) continue;  // That of a longer name.
      listing.queue.push_back(
          {.node = {.key = entry.key(), .token = Token(entry.create_revision())},
           .terms = queue::terms_of_owner(entry.value()),
           .own = last.starts_with(own) ? to_integer<queue::Serial>(last.substr(own.size()))
                                        : std::nullopt,
           .owner = entry.value(),
           .immortal = entry.lease() == 0});
    }
    std::ranges::sort(listing.queue, {},
                      [](const auto& one) { return std::tie(one.node.token, one.node.key); });
  }

  /// A leader that has been deposed goes on confirming renewals for a while. One counts only when a
  /// request that needs a majority has followed it in the same term.
  void call(std::string_view method, const Cluster::Message& request, auto& response) {
    if (!cluster_.call(method, request, response)) {
      lease_.clear_id();
      throw StoreError({.message = "the etcd lease has ended"});
    }
    if (response.header().raft_term() == renewed_in_term_) {
      proved_at_ = std::max(proved_at_, renewed_at_);
    } else {
      renewed_at_ = {};
    }
  }

  /// False if etcd refused, as it does the whole for one forbidden key or a full quota.
  bool commit(const wire::Transaction& transaction, wire::Committed& committed) {
    try {
      call("KV/Txn", transaction, committed);
    } catch (const StoreError& error) {
      if (error.failure().kind == Failure::Kind::refused) return false;
      throw;
    }
    return true;
  }

  bool all_there(std::span<const queue::Check> checks) {
    wire::Transaction transaction;
    for (const queue::Check& check : checks) require_node(transaction, check.node);
    // Conditions alone would be answered by one member, without asking a majority.
    transaction.add_steps()->mutable_read()->set_key(checks.front().node.key);
    wire::Committed committed;
    return commit(transaction, committed) && committed.succeeded();
  }

  bool commit_together(std::span<Part> parts) {
    wire::Transaction transaction;
    for (const Part& part : parts) *transaction.add_steps() = part.step;
    wire::Committed committed;
    if (!commit(transaction, committed)) return false;
    if (committed.outcomes_size() != std::ssize(parts)) {
      throw StoreError({.message = "etcd's answer does not fit the request"});
    }
    auto outcome = committed.outcomes().begin();
    for (const Part& part : parts) part.take(*outcome++, Token(committed.header().revision()));
    return true;
  }

  /// Not as a Txn, which a full etcd refuses even if it only reads or deletes.
  void commit_alone(const Part& part) {
    wire::Outcome outcome;
    try {
      if (part.step.has_put()) {
        call("KV/Put", part.step.put(), *outcome.mutable_done());
      } else if (part.step.has_read()) {
        call("KV/Range", part.step.read(), *outcome.mutable_found());
      } else {
        call("KV/DeleteRange", part.step.remove(), *outcome.mutable_deleted());
      }
      part.take(outcome, Token(outcome.done().header().revision()));
    } catch (const StoreError& error) {
      if (error.failure().kind != Failure::Kind::refused) throw;
      *part.failure = error.failure();
    }
  }

  Settings settings_;
  seconds asked_;
  Cluster cluster_;
  Watcher watcher_;
  wire::LeaseId lease_;
  Duration granted_{};
  Instant renewed_at_{};
  Instant proved_at_{};
  std::uint64_t renewed_in_term_ = 0;
};

}  // namespace

std::unique_ptr<Store> open(const Url& url, const StoreContext& context) {
  const Settings settings(url, context.password);
  Transport::check_fork();
  return queue::open(context, [&](queue::Stir stir) {
    return std::make_unique<EtcdBackend>(settings, context, std::move(stir));
  });
}

}  // namespace dlock::detail::etcd
