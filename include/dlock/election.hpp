#pragma once

#include <chrono>
#include <dlock/guard.hpp>
#include <dlock/lock.hpp>
#include <dlock/token.hpp>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

namespace dlock {

/// Later releases may add fields.
struct Leader {
  /// What it campaigned with; for a holder of a plain mutex, its label. It is whatever the store
  /// had: escape it before printing.
  std::string value{};
  Token token{};  ///< Greater for each new term. None for another library's holder.

  friend bool operator==(const Leader&, const Leader&) = default;
};

/// Chooses one leader among candidates, in order of arrival; made by Client::election().
/// Thread-safe; copies share everything. Its calls fail as Lock::acquire() does.
class Election {
 public:
  /// Waits to become the leader, which lasts as long as the guard does: release it to resign.
  /// `value`, such as an address, is up to 256 bytes of UTF-8 without control characters.
  [[nodiscard]] Guard campaign(std::string_view value, const std::stop_token& cancel = {}) const {
    return campaign_within(value, std::chrono::nanoseconds::max(), cancel);
  }

  /// Empty if someone else still led after `wait`.
  template <class Rep, class Period>
  [[nodiscard]] std::optional<Guard> try_campaign(std::string_view value,
                                                  std::chrono::duration<Rep, Period> wait,
                                                  const std::stop_token& cancel = {}) const {
    return detail::unless_empty(campaign_within(value, detail::to_wait(wait), cancel));
  }

  /// Who led a moment ago. Only a guard can tell that this process leads now.
  [[nodiscard]] std::optional<Leader> leader(const std::stop_token& cancel = {}) const;

  /// Waits until the leader is other than `known`, and returns the new one, or none. It looks every
  /// 100 ms, so a shorter term can pass unseen.
  [[nodiscard]] std::optional<Leader> watch(const std::optional<Leader>& known,
                                            const std::stop_token& cancel = {}) const {
    return watch_within(known, std::chrono::nanoseconds::max(), cancel);
  }

  /// Returns `known` if nothing changed within `wait`.
  template <class Rep, class Period>
  [[nodiscard]] std::optional<Leader> watch(const std::optional<Leader>& known,
                                            std::chrono::duration<Rep, Period> wait,
                                            const std::stop_token& cancel = {}) const {
    return watch_within(known, detail::to_wait(wait), cancel);
  }

 private:
  friend class Client;
  explicit Election(Lock lock) noexcept : lock_(std::move(lock)) {}
  [[nodiscard]] Guard campaign_within(std::string_view value, std::chrono::nanoseconds wait,
                                      const std::stop_token& cancel) const;
  [[nodiscard]] std::optional<Leader> watch_within(const std::optional<Leader>& known,
                                                   std::chrono::nanoseconds wait,
                                                   const std::stop_token& cancel) const;

  Lock lock_;
};

}  // namespace dlock
