#include "contenders.hpp"

#include <fmt/core.h>
#include <hiredis/hiredis.h>

#include <atomic>
#include <dlock/dlock.hpp>
#include <stdexcept>
#include <thread>

#include "support/ensemble.hpp"
#include "support/redis_groups.hpp"
#include "support/sql_server.hpp"

namespace dlock::bench {
namespace {

/// The lock that people write by hand: SET NX PX, a script that compares and deletes, a connection
/// for each thread, and a poll every millisecond. It has no token, no queue and no renewal.
class HandWritten {
 public:
  HandWritten(std::uint16_t port, std::string name)
      : context_(redisConnect("127.0.0.1", port), redisFree), name_(std::move(name)) {
    constexpr const char* unlock =
        "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end "
        "return 0";
    sha_ = send("SCRIPT LOAD %s", unlock)->str;
  }

  void cycle(const std::function<void()>& while_held) {
    const std::string id = id_start_ + std::to_string(++count_);
    while (send("SET %s %s NX PX 30000", name_.c_str(), id.c_str())->type == REDIS_REPLY_NIL) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    while_held();
    if (send("EVALSHA %s 1 %s %s", sha_.c_str(), name_.c_str(), id.c_str())->integer != 1) {
      throw std::runtime_error("the baseline lost its lock");
    }
  }

 private:
  using Reply = std::unique_ptr<redisReply, void (*)(void*)>;

  template <class... Arguments>
  Reply send(const char* format, Arguments... arguments) {
    Reply reply(static_cast<redisReply*>(redisCommand(context_.get(), format, arguments...)),
                freeReplyObject);
    if (!reply || reply->type == REDIS_REPLY_ERROR) throw std::runtime_error("a request failed");
    return reply;
  }

  static inline std::atomic<int> instances = 0;

  std::unique_ptr<redisContext, void (*)(redisContext*)> context_;
  std::string name_;
  std::string sha_;
  std::string id_start_ = fmt::format("{}:", ++instances);
  std::uint64_t count_ = 0;
};

Application hand_written(std::uint16_t port) {
  return [port](const std::string& name) -> Cycle {
    return [lock = std::make_shared<HandWritten>(port, name)](const auto& while_held) {
      lock->cycle(while_held);
    };
  };
}

/// A table with a unique key: INSERT, DELETE, a connection for each thread, and a poll every
/// millisecond. It has no token, no queue and no expiry.
Cycle lock_table(const test::SqlServer& server, const std::string& name) {
  const auto sql = std::make_shared<test::SqlConnection>(server.connect());
  const std::string insert =
      server.is_postgres()
          ? fmt::format("INSERT INTO locks VALUES ('{}') ON CONFLICT DO NOTHING", name)
          : fmt::format("INSERT IGNORE INTO locks VALUES ('{}')", name);
  const auto inserted = [sql, insert] {
    try {
      return sql->changes(insert) == 1;
    } catch (const detail::sql::DriverError& error) {
      if (!error.statement) throw;
      return false;  // On InnoDB, those that wait for one key deadlock.
    }
  };
  return [sql, inserted, remove = fmt::format("DELETE FROM locks WHERE name = '{}'", name)](
             const auto& while_held) {
    while (!inserted()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    while_held();
    if (sql->changes(remove) != 1) throw std::runtime_error("the baseline lost its lock");
  };
}

Application with_dlock(const std::string& url, bool awaited) {
  const Client client(url);
  return [client, awaited](const std::string& name) -> Cycle {
    return [mutex = std::make_shared<Mutex>(client.mutex(name)), awaited](const auto& while_held) {
      Guard guard = mutex->acquire();
      while_held();
      if (awaited && guard.release() != Release::held)
        throw std::runtime_error("dlock lost its lock");
    };
  };
}

template <class Server>
std::vector<Contender> dlock_on(const std::shared_ptr<Server>& server,
                                const std::function<std::int64_t()>& requests = {}) {
  return {{.title = "dlock awaited",
           .connect = [server] { return with_dlock(server->url(), true); },
           .requests = requests},
          {.title = "dlock scoped",
           .connect = [server] { return with_dlock(server->url(), false); },
           .requests = requests}};
}

Arena on_redis() {
  const auto server = std::make_shared<test::RedisServer>();
  // Commands inside a script are counted by INFO too, so each lock names those that it sends.
  const auto calls_of = [server](const char* other) {
    return [server, mark = fmt::format("cmdstat_{}:calls=", other)] {
      return server->connect().info("cmdstat_evalsha:calls=") + server->connect().info(mark);
    };
  };
  std::vector<Contender> all = dlock_on(server, calls_of("eval"));
  all.insert(all.begin(), {.title = "hiredis",
                           .connect = [server] { return hand_written(server->port()); },
                           .requests = calls_of("set")});
  return {.contenders = std::move(all), .has_baseline = true, .pinnable = server->process().pid()};
}

/// Against itself: what a node that is dead or hung costs.
Arena on_redlock() {
  const auto with = [](std::string_view title, void (*harm)(test::RedisServer&)) {
    const auto nodes = std::make_shared<test::RedlockNodes>();
    harm((*nodes)[0]);
    return Contender{.title = title,
                     .connect = [nodes] { return with_dlock(nodes->trusting_url(), true); }};
  };
  return {
      .contenders = {with("all up", [](test::RedisServer&) {}),
                     with("one dead", [](test::RedisServer& node) { node.kill(); }),
                     with("one hung", [](test::RedisServer& node) { node.process().freeze(); })},
      .has_baseline = true};
}

template <class Server>
Arena on_durable() {
  return {.contenders =
              dlock_on(std::make_shared<Server>(typename Server::Options{.durable = true}))};
}

template <test::SqlKind Kind>
Arena on_sql() {
  const auto server = std::make_shared<test::SqlServer>(Kind, test::SqlOptions{.durable = true});
  server->connect()("CREATE TABLE locks (name VARCHAR(255) PRIMARY KEY)");
  const auto connect = [server]() -> Application {
    return [server](const std::string& name) { return lock_table(*server, name); };
  };
  std::vector<Contender> all = dlock_on(server);
  all.insert(all.begin(), {.title = "lock table", .connect = connect});
  return {.contenders = std::move(all), .has_baseline = true};
}

}  // namespace

std::vector<Store> stores() {
  return {{.title = "redis", .start = on_redis},
          {.title = "redlock", .start = on_redlock},
          {.title = "zk", .start = on_durable<test::ZooKeeper>},
          {.title = "etcd", .start = on_durable<test::Etcd>},
          {.title = "postgres", .start = on_sql<test::SqlKind::postgres>},
          {.title = "mariadb", .start = on_sql<test::SqlKind::mariadb>}};
}

}  // namespace dlock::bench
