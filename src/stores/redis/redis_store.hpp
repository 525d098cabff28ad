#pragma once

#include "core/store_context.hpp"
#include "core/url.hpp"
#include "stores/redis/settings.hpp"

namespace dlock::detail::redis {

/// Any of the forms that docs/stores/redis.md describes.
std::unique_ptr<Store> open(const Url& url, const StoreContext& context);

std::unique_ptr<Store> open_primary(Settings settings, const StoreContext& context);
std::unique_ptr<Store> open_sharded(Settings settings, const StoreContext& context);
std::unique_ptr<Store> open_redlock(Settings settings, const StoreContext& context);

}  // namespace dlock::detail::redis
