#include "stores/redis/protocol.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "stores/redis/errors.hpp"
#include "stores/redis/keys.hpp"
#include "stores/redis/script.hpp"

namespace dlock::detail::redis {
namespace {

using std::chrono::milliseconds;

/// As in lua/requests.lua.
enum Code : std::uint8_t {
  held = 1,
  busy,
  absent,
  listed,
  data,
  limit,
  error,
  queued_behind_ours,
  queued_behind_peer,
  queued_behind_silent
};

std::string_view spelling(Verb verb) {
  switch (verb) {
    case Verb::enqueue:
      return "enqueue";
    case Verb::attempt:
      return "attempt";
    case Verb::renew:
      return "renew";
    case Verb::check:
      return "check";
    case Verb::withdraw:
      return "withdraw";
    case Verb::inspect:
      break;
  }
  return "inspect";
}

void append_mode(std::string& out, Terms terms) {
  if (terms.mode == Mode::permit) {
    out.append("permit:").append(std::to_string(terms.limit));
  } else {
    out.append(terms.mode == Mode::shared ? "read" : "write");
  }
}

/// From "TOKEN MODE LEASE PID HOST LABEL". Anything else is another library's holder.
Holder parse_holder(std::string_view details) {
  const auto token = to_integer<std::int64_t>(take_until(details, ' '));
  take_until(details, ' ');
  take_until(details, ' ');
  const auto pid = to_integer<std::int64_t>(take_until(details, ' '));
  if (!token || !pid) return {};
  const std::string_view host = take_until(details, ' ');
  return {
      .token = Token(*token), .host = std::string(host), .pid = pid, .label = std::string(details)};
}

Answer holders_in(Reply list) {
  Answer answer{.status = Status::listed};
  for (std::size_t i = 0; i < list.size(); ++i)
    answer.holders.push_back(parse_holder(list[i].text()));
  return answer;
}

Verdict queued(Blocker blocker, std::int64_t wait_ms) {
  // Redis drops a key once its time is past, not when it is reached.
  const milliseconds wait = std::min<milliseconds>(milliseconds(wait_ms), std::chrono::hours(1));
  return {.answer = {.status = Status::queued},
          .blocker = blocker,
          .blocked_for = wait_ms < 0 ? for_ever : wait + milliseconds(1)};
}

Failure not_a_lock(std::string_view key, std::string_view type) {
  const bool lock_like = type == "string" || type == "hash";
  return {.kind = Failure::Kind::refused,
          .code = Errc::name_in_use,
          .message = fmt::format("the Redis key {} is a {}{}, so it probably holds data, and was "
                                 "left alone; choose another name, or set ?prefix= in the URL",
                                 quote(key), printable(type), lock_like ? " without a TTL" : "")};
}

}  // namespace

Protocol::Protocol(const StoreContext& context, const Settings& settings)
    : settings_(&settings),
      id_start_(context.identity.client + ':'),
      terms_end_(fmt::format(" {} {} {} {}",
                             std::chrono::ceil<milliseconds>(context.timing.lease).count(),
                             context.identity.pid, context.identity.host, context.identity.label)),
      counter_key_(counter_key(settings.prefix)) {}

std::string_view Protocol::encode(std::span<const Request> batch, bool with_source) {
  out_.clear();
  append_count(out_, 4 + (5 * batch.size()));
  append_argument(out_, with_source ? "EVAL" : "EVALSHA");
  append_argument(out_, with_source ? script : script_sha1);
  append_argument(out_, std::to_string(1 + (2 * batch.size())));
  append_argument(out_, counter_key_);
  for (const Request& request : batch) {
    word_.assign(settings_->prefix).append(request.claim->name);
    append_argument(out_, word_);
    append_argument(out_, queue_key(word_));
  }
  for (const Request& request : batch) {
    const ClaimId id = request.claim->id;
    append_argument(out_, spelling(request.verb));
    word_.assign(id_start_)
        .append(std::to_string(id.ticket))
        .append(".")
        .append(std::to_string(id.life));
    append_argument(out_, word_);
    word_.clear();
    append_mode(word_, request.claim->terms);
    append_argument(out_, word_.append(terms_end_));
  }
  return out_;
}

Verdict Protocol::decode(Reply reply, std::size_t index, const Request& request) const {
  const std::int64_t code = reply[2 * index].integer();
  const Reply value = reply[(2 * index) + 1];
  const Verb verb = request.verb;
  const bool possible =
      code == error || code == data || (code == listed) == (verb == Verb::inspect);
  if (!possible || (code == busy && verb != Verb::attempt) ||
      (code == absent && (verb == Verb::attempt || verb == Verb::enqueue))) {
    throw BadReply("an answer does not fit its request");
  }
  switch (code) {
    case held:
      if (verb != Verb::withdraw && value.integer() <= 0) throw BadReply("a grant has no token");
      return {.answer = {.status = Status::held, .token = Token(value.integer())}};
    case busy:
      return {.answer = {.status = Status::busy}};
    case absent:
      return {.answer = {.status = Status::absent}};
    case listed:
      return {.answer = holders_in(value)};
    case data:
      return {.answer = failed(not_a_lock(settings_->prefix + request.claim->name, value.text()))};
    case limit:
      return {.answer = failed(limits_disagree(request.claim->terms.limit,
                                               static_cast<std::uint32_t>(value.integer())))};
    case error:
      return {.answer = failed(explain_error(settings_->server, value.text()))};
    case queued_behind_ours:
      return queued(Blocker::ours, value.integer());
    case queued_behind_peer:
      return queued(Blocker::peer, value.integer());
    case queued_behind_silent:
      return queued(Blocker::silent, value.integer());
    default:
      throw BadReply("an answer has an unknown status");
  }
}

std::optional<std::pair<ClaimId, Token>> Protocol::decode_grant(std::string_view message) const {
  if (!message.starts_with(id_start_)) return std::nullopt;
  message.remove_prefix(id_start_.size());
  const auto ticket = to_integer<Ticket>(take_until(message, '.'));
  const auto life = to_integer<std::uint32_t>(take_until(message, ' '));
  const auto token = to_integer<std::int64_t>(take_until(message, ' '));
  if (!ticket || !life || !token || *token <= 0) return std::nullopt;
  return std::pair(ClaimId{.ticket = *ticket, .life = *life}, Token(*token));
}

}  // namespace dlock::detail::redis
