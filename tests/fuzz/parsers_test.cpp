// The fuzzer's checks, on texts that a fixed seed puts together from the fuzzer's words.
#include "fuzz/parsers.hpp"

#include <gtest/gtest.h>

#include <fstream>
#include <random>

#include "base/text.hpp"

namespace dlock::test {
namespace {

std::vector<std::string> dictionary() {
  std::vector<std::string> words;
  std::ifstream file(DLOCK_SOURCE_DIR "/tests/fuzz/words.dict");
  for (std::string line; std::getline(file, line);) {
    std::string& word = words.emplace_back(line.substr(1, line.size() - 2));
    for (std::size_t at = 0; (at = word.find("\\x")) != std::string::npos;) {
      word.replace(at, 4, 1, static_cast<char>(std::stoi(word.substr(at + 2, 2), nullptr, 16)));
    }
  }
  return words;
}

/// Each text is one of `starts` and a few words.
void try_many(void (*check)(std::string_view), const std::vector<std::string>& starts) {
  const std::vector<std::string> words = dictionary();
  ASSERT_FALSE(words.empty());
  std::mt19937 random(7);  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure must repeat.
  for (int round = 0; round < 5000; ++round) {
    std::string text = starts[random() % starts.size()];
    for (auto count = random() % 7; count > 0; --count) text += words[random() % words.size()];
    ASSERT_NO_THROW(check(text)) << detail::quote(text);
  }
}

TEST(ParsersTest, AUrlIsAcceptedOrRefusedInPlainWordsWithoutItsPassword) {
  try_many(check_url, {"", "redis://", "zk://h/", "mysql://u@h/d?", "redlock://a,b,c?"});
}

TEST(ParsersTest, ADurationIsInRangeAndReadsBack) {
  try_many(check_duration, {"", "1", "1h", "0.5"});
}

TEST(ParsersTest, NamesStayApartAndFitTheirStores) {
  try_many(check_names, {"", "a/", "{", "_%\n", "..\n"});
}

TEST(ParsersTest, AnyTextFromAStoreCanBeRead) {
  try_many(check_stored_text, {"", "dlock p", "dlock x 1 ", "1 write 9 1 ", "c:1.1 ", "dlock_1_"});
}

}  // namespace
}  // namespace dlock::test
