#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace dlock::detail::sql {

using Row = std::vector<std::string>;  ///< NULL reads as empty.

struct Column {
  std::string_view name;
  std::string_view type;  ///< PostgreSQL's word for it.
};

/// How literals get into a statement. Each member returns what is to stand for them in its text,
/// which then goes through finish().
class Phrasing {
 public:
  virtual ~Phrasing() = default;

  virtual std::string one(std::string literal, std::string_view type) = 0;
  /// To follow a column, as "IN (...)" does. There is one literal at least.
  virtual std::string among(const Row& literals, std::string_view type) = 0;
  /// A table `n`.
  virtual std::string table(std::span<const Column> columns, std::span<const Row> rows) = 0;
  /// Returns what to send.
  virtual std::string finish(std::string text) = 0;
};

/// The literals stand in the text themselves.
class PlainPhrasing : public Phrasing {
 public:
  std::string one(std::string literal, std::string_view /*type*/) override { return literal; }
  std::string among(const Row& literals, std::string_view type) override;
  std::string finish(std::string text) override { return text; }
};

}  // namespace dlock::detail::sql
