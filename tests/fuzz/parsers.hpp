// What must be true of our parsers, whatever they are given.
#pragma once

#include <string_view>

namespace dlock::test {

// Each throws std::logic_error if a parser gets `input` wrong.

void check_url(std::string_view input);
void check_duration(std::string_view input);
/// Two names, with a line break between them.
void check_names(std::string_view input);
/// As read back from a store.
void check_stored_text(std::string_view input);

}  // namespace dlock::test
