#include "stores/redis/console.hpp"

#include <utility>

namespace dlock::detail::redis {

void Console::flush() {
  if (jobs_.empty() || std::exchange(begun_, true)) return;
  if (std::exchange(server_, jobs_.front().server) != jobs_.front().server) connection_.close();
  connection_.ready() ? on_ready() : connection_.open(server_);
}

void Console::on_ready() {
  std::string all;
  for (const std::string& one : jobs_.front().commands) all += one;
  connection_.send(all);
  owed_ = jobs_.front().commands.size();
}

void Console::on_reply(Reply reply) {
  if (owed_ == 0) throw BadReply("a reply came that nobody asked for");
  const Job& job = jobs_.front();
  job.on_reply(job.commands.size() - owed_, reply);
  if (--owed_ > 0) return;
  if (job.spoils_connection) connection_.close();
  end(std::nullopt);
}

void Console::end(std::optional<Failure> failure) {
  owed_ = 0;
  if (!std::exchange(begun_, false)) return;
  const Job job = std::move(jobs_.front());
  jobs_.pop_front();
  job.on_end(std::move(failure));
}

}  // namespace dlock::detail::redis
