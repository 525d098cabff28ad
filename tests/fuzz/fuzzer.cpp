// libFuzzer's way in.
#include <cstdint>
#include <string>

#include "fuzz/parsers.hpp"

// NOLINTNEXTLINE(readability-identifier-naming,misc-use-internal-linkage)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string input(data, std::next(data, static_cast<std::ptrdiff_t>(size)));
  dlock::test::check_url(input);
  dlock::test::check_duration(input);
  dlock::test::check_names(input);
  dlock::test::check_stored_text(input);
  return 0;
}
