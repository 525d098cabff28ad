// A service that serves its lock metrics to Prometheus, and logs what goes wrong, until its
// standard input ends: monitored STORE_URL HOST:PORT
#include <prometheus/exposer.h>

#include <dlock/dlock.hpp>
#include <dlock/prometheus.hpp>
#include <iostream>
#include <span>

namespace {

void serve(const std::string& url, const std::string& address) {
  const auto registry = std::make_shared<prometheus::Registry>();
  prometheus::Exposer exposer(address);
  exposer.RegisterCollectable(registry);

  auto count = dlock::prometheus_observer(registry);
  auto log = dlock::log_observer(
      [](dlock::LogLevel, const std::string& line) { std::clog << line << '\n'; });
  const dlock::Client client(
      url, {.lease = std::chrono::seconds(5), .observer = [count, log](const dlock::Event& event) {
              count(event);
              log(event);
            }});

  const dlock::Guard leading = client.mutex("scheduler").acquire();
  std::cout << "ready; each line that you type is an order" << std::endl;  // NOLINT(*avoid-endl)
  int number = 0;
  for (std::string line; std::getline(std::cin, line);) {
    client.mutex("order:" + std::to_string(++number)).acquire().release();
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::span words(argv, static_cast<std::size_t>(argc));
  try {
    serve(argc > 1 ? words[1] : "mem://example", argc > 2 ? words[2] : "127.0.0.1:9464");
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
