#include "base/text.hpp"

#include <fmt/core.h>
#include <utf8.h>

#include <algorithm>
#include <numeric>
#include <system_error>

namespace dlock::detail {
namespace {

/// How many bytes at the start of `text` are UTF-8 without control characters.
std::size_t plain_length(std::string_view text) {
  const auto* const valid_end = utf8::find_invalid(text.begin(), text.end());
  for (const auto* next = text.begin(); next != valid_end;) {
    const auto* const start = next;
    const auto code = utf8::unchecked::next(next);
    if (code < 0x20 || (code >= 0x7f && code < 0xa0)) {
      return static_cast<std::size_t>(start - text.begin());
    }
  }
  return static_cast<std::size_t>(valid_end - text.begin());
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

bool is_plain(std::string_view text) {
  return plain_length(text) == text.size();
}

std::string printable(std::string_view text) {
  constexpr std::size_t longest = 400;
  std::string result;
  for (std::string_view rest = text.substr(0, longest); !rest.empty();) {
    const std::size_t plain = plain_length(rest);
    result += rest.substr(0, plain);
    if (plain == rest.size()) break;
    result += fmt::format("\\x{:02x}", static_cast<unsigned char>(rest[plain]));
    rest.remove_prefix(plain + 1);
  }
  if (text.size() > longest) result += "...";
  return result;
}

std::string quote(std::string_view text) {
  return '"' + printable(text) + '"';
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(space), text.size()));
  return text.substr(0, text.find_last_not_of(space) + 1);
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    // Not std::tolower, which follows the process's locale.
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) parts.push_back(take_until(text, separator));
  return parts;
}

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

std::string_view nearest(std::string_view word, std::span<const std::string_view> known) {
  return std::ranges::min(known, {},
                          [word](std::string_view other) { return edit_distance(word, other); });
}

std::string describe_errno(int number) {
  return std::generic_category().message(number);
}

}  // namespace dlock::detail
