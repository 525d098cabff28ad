#include "support/port.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

#include <bit>

namespace dlock::test {
namespace {

using detail::checked;
using detail::Descriptor;

sockaddr loopback(std::uint16_t port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(port);
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return std::bit_cast<sockaddr>(address);
}

}  // namespace

Port::Port()
    : socket_(checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket")) {
  sockaddr address = loopback(0);
  socklen_t size = sizeof address;
  checked(bind(socket_.get(), &address, size), "bind");
  checked(getsockname(socket_.get(), &address, &size), "getsockname");
  number_ = ntohs(std::bit_cast<sockaddr_in>(address).sin_port);
  const int on = 1;
  checked(setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), "setsockopt");
}

int Port::listen() {
  checked(::listen(socket_.get(), SOMAXCONN), "listen");
  return socket_.get();
}

Descriptor connect_to(std::uint16_t port) {
  Descriptor connection(checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  const sockaddr address = loopback(port);
  if (connect(connection.get(), &address, sizeof address) != 0) return {};
  return connection;
}

}  // namespace dlock::test
