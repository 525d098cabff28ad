#include "cli/reporter.hpp"

#include <fmt/core.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <dlock/error.hpp>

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

void say_who_holds(const Client& client, const std::string& name) {
  std::string line = "waiting for " + quote(name);
  try {
    const std::vector<Holder> holders = client.holders(name);
    if (!holders.empty()) line += ", held by " + describe_holder(holders.front());
    if (holders.size() > 1) line += fmt::format(" and {} more", holders.size() - 1);
  } catch (const Error& error) {
    line += fmt::format(" ({})", error.what());
  }
  say(line);
}

void Reporter::observe(const Event& event) {
  if (event.kind == Event::Kind::waiting) waited_ = true;
  if (event.kind == Event::Kind::lost) loss_ = event;
  if (verbose_) {
    if (const std::string line = line_for(event); !line.empty()) say(line);
  } else if (event.kind == Event::Kind::warning) {
    warnings_.push_back(line_for(event));
  }
}

void Reporter::say_warnings() const {
  for (const std::string& warning : warnings_) say(warning);
}

}  // namespace dlock::cli
