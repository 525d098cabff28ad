// Just enough of a database client for the flash sale.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

class Connection {
 public:
  /// From SCHEME://USER[:PASSWORD]@HOST:PORT/DATABASE, without escapes. Options are ignored.
  static std::unique_ptr<Connection> open(const std::string& url);
  virtual ~Connection() = default;

  /// The first value of a query, or how many rows any other statement matched. Nothing if a query
  /// finds no row, or a unique index refuses the statement. Throws for other errors.
  virtual std::optional<std::int64_t> run(const std::string& statement) = 0;
};
