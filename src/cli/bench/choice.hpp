#pragma once

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "cli/options.hpp"

namespace dlock::cli::bench {

/// Those of `all` whose titles are among `words`; with no words, all. Throws
/// Errc::invalid_argument.
template <class Titled>
std::vector<Titled> choose(std::string_view what, std::span<const std::string> words,
                           std::span<const Titled> all) {
  std::vector<Titled> chosen;
  for (const std::string& word : words) {
    const auto found =
        std::ranges::find(all, detail::lower_case(detail::trim(word)), &Titled::title);
    if (found == all.end()) {
      std::vector<std::string_view> titles(all.size());
      std::ranges::transform(all, titles.begin(), &Titled::title);
      refuse_usage(fmt::format("there is no {} {}; choose from {}", what, quote_word(word),
                               fmt::join(titles, ", ")));
    }
    if (std::ranges::count(chosen, found->title, &Titled::title) == 0) chosen.push_back(*found);
  }
  return words.empty() ? std::vector(all.begin(), all.end()) : chosen;
}

}  // namespace dlock::cli::bench
