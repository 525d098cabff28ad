#include "cli/reporter.hpp"

#include <fmt/core.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <dlock/error.hpp>
#include <dlock/log.hpp>
#include <iostream>

#include "base/text.hpp"

namespace dlock::cli {
namespace {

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

Reporter::Reporter(bool verbose) {
  const auto write = [](LogLevel level, const std::string& line) {
    say(level == LogLevel::warning ? "warning: " + line : line);
  };
  if (verbose) log_ = log_observer(write, {.level = LogLevel::debug});
}

void Reporter::observe(const Event& event, std::size_t store) {
  if (log_) log_(event);
  const std::scoped_lock lock(mutex_);
  if (event.kind == Event::Kind::waiting) {
    Wait wait{.store = store, .name = event.name};
    if (std::ranges::find(waits_, wait) == waits_.end()) waits_.push_back(std::move(wait));
  } else if (event.kind == Event::Kind::granted) {
    loss_.reset();  // A member was lost while another was waited for, and all were taken anew.
  } else if (event.kind == Event::Kind::lost) {
    if (!loss_ || event.error == Errc::claim_dropped) loss_ = event;
  } else if (event.kind == Event::Kind::warning && !log_) {
    warnings_.push_back("warning: " + event.message);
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
