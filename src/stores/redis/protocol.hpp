// Turns requests into a call of the script in lua/, and its reply into answers.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "core/store_context.hpp"
#include "stores/redis/resp.hpp"
#include "stores/redis/settings.hpp"

namespace dlock::detail::redis {

/// How a waiter can learn that those in its way are gone.
enum class Blocker : std::uint8_t {
  ours,   ///< A dlock client hands the lock over.
  peer,   ///< Perhaps Redisson's read-write lock, which publishes its release.
  silent  ///< Another library's lock, which may go without a word.
};

struct Verdict {
  Answer answer;  ///< Its times are not yet set.
  Blocker blocker = Blocker::ours;
  Duration blocked_for = for_ever;  ///< Until a holder expires, unless it is renewed.
};

class Protocol {
 public:
  /// `settings` outlives it.
  Protocol(const StoreContext& context, const Settings& settings);

  /// One call for the whole batch, valid until the next. `with_source`: the server may not have the
  /// script yet.
  std::string_view encode(std::span<const Request> batch, bool with_source);

  /// What `reply` says of the request at `index` in its batch. Throws BadReply.
  [[nodiscard]] Verdict decode(Reply reply, std::size_t index, const Request& request) const;

  /// The claim and the token in a message on this client's channel, if it is a proper one.
  [[nodiscard]] std::optional<std::pair<ClaimId, Token>> decode_grant(
      std::string_view message) const;

 private:
  void append_terms(const Request& request);

  const Settings* settings_;
  std::string id_start_;
  std::string terms_middle_;
  std::string label_;
  std::string counter_key_;
  std::string out_;
  std::string word_;
};

}  // namespace dlock::detail::redis
