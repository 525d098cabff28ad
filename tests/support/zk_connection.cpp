#include "support/zk_connection.hpp"

#include <zookeeper/zookeeper.h>

#include <algorithm>
#include <stdexcept>

#include "support/waiting.hpp"

namespace dlock::test {
namespace {

void check_zk(int code) {
  if (code != ZOK && code != ZNONODE) throw std::runtime_error(zerror(code));
}

}  // namespace

ZkConnection::ZkConnection(std::uint16_t port) : handle_(nullptr, zookeeper_close) {
  zoo_set_debug_level(static_cast<ZooLogLevel>(0));
  const std::string host = "127.0.0.1:" + std::to_string(port);
  handle_.reset(zookeeper_init(host.c_str(), nullptr, 30'000, nullptr, nullptr, 0));
  await("a session", [this] { return zoo_state(handle_.get()) == ZOO_CONNECTED_STATE; });
}

Words ZkConnection::children(const std::string& path) {
  String_vector names{};
  check_zk(zoo_get_children(handle_.get(), path.c_str(), 0, &names));
  Words all(names.data, names.data + names.count);
  deallocate_String_vector(&names);
  std::ranges::sort(all, {}, [](const std::string& name) {
    return name.substr(name.size() - std::min<std::size_t>(name.size(), 10));
  });
  return all;
}

std::string ZkConnection::data(const std::string& path) {
  std::string text(1024, '\0');
  int size = static_cast<int>(text.size());
  const int code = zoo_get(handle_.get(), path.c_str(), 0, text.data(), &size, nullptr);
  check_zk(code);
  text.resize(code == ZOK && size > 0 ? static_cast<std::size_t>(size) : 0);
  return text;
}

std::int64_t ZkConnection::creation_zxid(const std::string& path) {
  Stat stat{};
  check_zk(zoo_exists(handle_.get(), path.c_str(), 0, &stat));
  return stat.czxid;
}

void ZkConnection::create(const std::string& path, const std::string& data) {
  check_zk(zoo_create(handle_.get(), path.c_str(), data.data(), static_cast<int>(data.size()),
                      &ZOO_OPEN_ACL_UNSAFE, ZOO_PERSISTENT, nullptr, 0));
}

void ZkConnection::remove(const std::string& path) {
  check_zk(zoo_delete(handle_.get(), path.c_str(), -1));
}

}  // namespace dlock::test
