#include "cli/reporter.hpp"

#include <fmt/core.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <dlock/error.hpp>
#include <iostream>

#include "base/text.hpp"
#include "base/time.hpp"

namespace dlock::cli {
namespace {

using detail::describe;
using detail::quote;

iovec piece(std::string_view text) {
  // writev() only reads it.
  return {.iov_base = const_cast<char*>(text.data()), .iov_len = text.size()};
}

std::string describe_holder(const Holder& holder) {
  if (!holder.pid || !holder.host) return "another library's client";
  const std::string label = holder.label.value_or("");
  return fmt::format("pid {} on {}{}", *holder.pid, detail::printable(*holder.host),
                     label.empty() ? "" : fmt::format(" ({})", detail::printable(label)));
}

/// Empty for what ends the run, which is said whether or not it was asked for.
std::string line_for(const Event& event) {
  const std::string name = quote(event.name);
  switch (event.kind) {
    case Event::Kind::granted:
      return fmt::format("acquired {} after {}, token {}", name, describe(event.elapsed),
                         event.token.value());
    case Event::Kind::renewed:
      return fmt::format("renewed {}", name);
    case Event::Kind::released:
      if (event.error) return event.message;
      return fmt::format("released {} after {}", name, describe(event.elapsed));
    case Event::Kind::retrying:
      return fmt::format("trying again for {}: {}", name, event.message);
    case Event::Kind::warning:
      return "warning: " + event.message;
    default:
      return {};
  }
}

}  // namespace

void say(std::string_view line) noexcept {
  const std::array pieces = {piece("dlock: "), piece(line), piece("\n")};
  [[maybe_unused]] const auto written = ::writev(STDERR_FILENO, pieces.data(), pieces.size());
}

void show_status(std::string_view line) noexcept {
  if (::isatty(STDERR_FILENO) == 0) return;
  const std::array pieces = {piece("\r\033[K"), piece(line.empty() ? "" : "dlock: "), piece(line)};
  [[maybe_unused]] const auto written = ::writev(STDERR_FILENO, pieces.data(), pieces.size());
}

void print(std::string_view text) noexcept {
  std::cout << text << std::flush;
}

void say_who_holds(const Client& client, const std::string& name, const std::stop_token& cancel) {
  std::string line = "waiting for " + quote(name);
  try {
    const std::vector<Holder> holders = client.holders(name, cancel);
    if (!holders.empty()) line += ", held by " + describe_holder(holders.front());
    if (holders.size() > 1) line += fmt::format(" and {} more", holders.size() - 1);
  } catch (const Error& error) {
    if (error.code() != Errc::cancelled) line += fmt::format(" ({})", error.what());
  }
  say(line);
}

void Reporter::observe(const Event& event, std::size_t store) {
  if (const std::string line = verbose_ ? line_for(event) : ""; !line.empty()) say(line);
  const std::scoped_lock lock(mutex_);
  if (event.kind == Event::Kind::waiting) {
    Wait wait{.store = store, .name = event.name};
    if (std::ranges::find(waits_, wait) == waits_.end()) waits_.push_back(std::move(wait));
  } else if (event.kind == Event::Kind::granted) {
    loss_.reset();  // A member was lost while another was waited for, and all were taken anew.
  } else if (event.kind == Event::Kind::lost) {
    if (!loss_ || event.error == Errc::claim_dropped) loss_ = event;
  } else if (event.kind == Event::Kind::warning && !verbose_) {
    warnings_.push_back(line_for(event));
  }
}

std::optional<Reporter::Wait> Reporter::next_wait() {
  const std::scoped_lock lock(mutex_);
  if (waits_given_ == waits_.size()) return std::nullopt;
  return waits_[waits_given_++];
}

void Reporter::say_warnings() const {
  for (const std::string& warning : warnings_) say(warning);
}

}  // namespace dlock::cli
