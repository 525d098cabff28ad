#pragma once

#include <memory>

#include "core/store_context.hpp"
#include "core/url.hpp"

namespace dlock::detail::etcd {

/// Opens an etcd:// or etcds:// URL, under the rules of open_store().
std::unique_ptr<Store> open(const Url& url, const StoreContext& context);

}  // namespace dlock::detail::etcd
