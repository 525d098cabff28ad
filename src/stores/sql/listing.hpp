// Reads claims for people: those of one name, or a page of all.
#pragma once

#include "stores/sql/database.hpp"

namespace dlock::detail::sql {

/// For inspect and scan. `database` is connected. Throws DriverError.
std::string listing_query(const Database& database, const Request& request);

/// From the rows of that query. Throws DriverError.
Answer read_listing(Verb verb, std::vector<Row>& rows);

}  // namespace dlock::detail::sql
