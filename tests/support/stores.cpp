#include "support/stores.hpp"

#include "stores/file/sqlite.hpp"
#include "stores/mem/world.hpp"
#include "support/files.hpp"
#include "support/redis_server.hpp"

namespace dlock::test {
namespace {

class Memory final : public TestStore {
 public:
  [[nodiscard]] std::string url() const override { return "mem://" + name_; }

  std::size_t entries() override {
    const std::scoped_lock lock(world_->mutex);
    return world_->table.size();
  }

  void drop_holder(const std::string& name) override {
    const std::scoped_lock lock(world_->mutex);
    detail::LedgerRow first;
    world_->table.scan(name, [&](const detail::LedgerRow& row) {
      first = row;
      return false;
    });
    world_->table.erase(first);
  }

 private:
  std::string name_ = std::to_string(detail::random_number());
  detail::mem::World* world_ = &detail::mem::World::named(name_);
};

class File final : public TestStore {
 public:
  [[nodiscard]] std::string url() const override { return "file://" + directory_.path(); }

  std::size_t entries() override {
    detail::file::Connection connection = open();
    return static_cast<std::size_t>(
        detail::file::Statement(connection, "SELECT count(*) FROM claims").integer());
  }

  void drop_holder(const std::string& name) override {
    detail::file::Connection connection = open();
    detail::file::Statement(connection, "DELETE FROM claims WHERE name = ? AND token > 0")
        .run(name);
  }

  /// A process that is frozen inside a transaction blocks the whole store, which is a stated limit
  /// with a test of its own. So it is frozen while it cannot be inside one.
  void freeze(const Process& client) override {
    detail::file::Connection connection = open();
    connection.execute("BEGIN IMMEDIATE");
    client.freeze();
  }

 private:
  detail::file::Connection open() {
    detail::file::Connection connection(directory_ / "dlock.db");
    connection.execute("PRAGMA busy_timeout = 30000");
    return connection;
  }

  TempDir directory_;
};

class Redis final : public TestStore {
 public:
  [[nodiscard]] std::string url() const override { return server_.url(); }

  std::size_t entries() override {
    return static_cast<std::size_t>(server_.connect().integer({"DBSIZE"}));
  }

  void drop_holder(const std::string& name) override { server_.connect()({"DEL", name}); }

 private:
  RedisServer server_;
};

template <class Store>
std::unique_ptr<TestStore> start() {
  return std::make_unique<Store>();
}

}  // namespace

std::vector<StoreKind> store_kinds() {
  return {{.name = "mem", .start = start<Memory>, .no_processes = "mem:// lives in one process"},
          {.name = "file", .start = start<File>},
          {.name = "redis", .start = start<Redis>}};
}

}  // namespace dlock::test
