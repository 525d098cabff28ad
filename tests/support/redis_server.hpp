#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "support/files.hpp"
#include "support/port.hpp"
#include "support/process.hpp"

struct redisContext;

namespace dlock::test {

/// A plain blocking connection, for looking at a server and for playing other clients.
class RedisConnection {
 public:
  explicit RedisConnection(std::uint16_t port);

  /// The reply as a flat list. A number is spelt out, nil is "(nil)", and an error begins with '-'.
  Words list(const Words& command);
  /// The same, joined by spaces.
  std::string operator()(const Words& command);
  std::int64_t integer(const Words& command) { return std::stoll((*this)(command)); }
  /// The next message of a subscription.
  Words receive();
  /// The number that follows `mark` in the reply to INFO; 0 if it is not there.
  std::int64_t info(std::string_view mark);

 private:
  std::unique_ptr<redisContext, void (*)(redisContext*)> context_;
};

/// A real redis-server in a temporary directory, on a free loopback port. Throws if it is missing.
class RedisServer {
 public:
  /// With a `sentinel_config`, it is a sentinel.
  explicit RedisServer(Words arguments = {}, const std::string& sentinel_config = {},
                       Words wrapper = {});

  [[nodiscard]] std::uint16_t port() const { return port_.number(); }
  /// "redis://" + `user_info` + "127.0.0.1:PORT".
  [[nodiscard]] std::string url(std::string_view user_info = {}) const;
  [[nodiscard]] RedisConnection connect() const { return RedisConnection(port()); }
  [[nodiscard]] Process& process() { return *process_; }

  /// It keeps nothing but what SAVE wrote.
  void kill() { process_.reset(); }
  void start();

 private:
  TempDir directory_;
  Port port_;
  Words arguments_, wrapper_;
  bool is_sentinel_;
  std::unique_ptr<Process> process_;
};

}  // namespace dlock::test
