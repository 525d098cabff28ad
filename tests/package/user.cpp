// Exits 0 if it gets the lock "job" on the store that it is given, and 1 if that is busy.
#include <dlock/dlock.hpp>
#include <span>

int main(int argc, char** argv) {
  const dlock::Client client(std::span(argv, static_cast<std::size_t>(argc)).back());
  return client.mutex("job").try_acquire() ? 0 : 1;
}
