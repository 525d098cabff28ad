#pragma once

#include <atomic>
#include <dlock/client.hpp>
#include <memory>
#include <optional>
#include <stop_token>

#include "core/engine.hpp"
#include "core/event_queue.hpp"
#include "core/loop.hpp"
#include "core/loss_notices.hpp"
#include "core/store_context.hpp"

namespace dlock::detail {

/// What a Client, its locks and their guards share: the engine and the store on their loop, the
/// real clock, and the threads for users' callbacks. Thread-safe. Recipes are written against this.
class Session final : public std::enable_shared_from_this<Session>, private Engine::Host {
 public:
  static std::shared_ptr<Session> open(const StoreOpener& open_store, ClientOptions options);
  static Client client_of(std::shared_ptr<Session> session) { return Client(std::move(session)); }
  static Session& of(const Client& client) { return *client.session(); }

  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() override;

  /// Empty if the name is busy. `name` has passed check_name().
  std::optional<Guard> acquire(std::string_view name, Terms terms, Duration wait, Duration max_hold,
                               const std::stop_token& cancel);
  std::vector<Holder> holders(std::string_view name, const std::stop_token& cancel);

  Release release(Hold& hold);
  void release_in_background(Hold& hold);
  std::stop_token stop_token(Hold& hold);

  /// Whether this is a forked child's copy. Its threads are gone, its mutexes may be locked, and
  /// its sockets are the parent's, so nothing in it may be touched.
  [[nodiscard]] bool inherited() const noexcept { return generation_ != fork_generation(); }
  /// Throws Errc::misuse if inherited().
  void refuse_if_inherited() const;

 private:
  class BlockedCaller;

  Session(const StoreOpener& open_store, ClientOptions options);
  Caller::Result call(std::string_view name, Terms terms, Engine::Wish wish,
                      const std::stop_token& cancel);
  Instant settle();

  Instant now() override { return BootClock::now(); }
  [[nodiscard]] bool observed() const override { return events_ != nullptr; }
  void observe(Event event) override { events_->push(std::move(event)); }
  void announce_loss(std::stop_source source) override { notices_.fire(std::move(source)); }

  unsigned generation_ = fork_generation();
  Timing timing_;
  std::atomic<Ticket> last_ticket_ = 0;
  std::unique_ptr<EventQueue> events_;
  LossNotices notices_;
  std::shared_ptr<Loop> loop_;

  // On the loop only.
  Engine engine_;
  std::unique_ptr<Store> store_;
  Loop::Waiter* closer_ = nullptr;
  Instant close_by_ = never;
};

/// Throws Errc::invalid_argument unless `name` is a valid lock name.
void check_name(std::string_view name);

}  // namespace dlock::detail
