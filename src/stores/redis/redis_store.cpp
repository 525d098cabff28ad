#include "stores/redis/redis_store.hpp"

namespace dlock::detail::redis {

std::unique_ptr<Store> open(const Url& url, const StoreContext& context) {
  Settings settings(url, context.password);
  if (settings.form == Form::redlock) return open_redlock(std::move(settings), context);
  if (settings.sharded) return open_sharded(std::move(settings), context);
  return open_primary(std::move(settings), context);
}

}  // namespace dlock::detail::redis
