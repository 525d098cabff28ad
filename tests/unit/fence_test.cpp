// The fence for services, and the SQL that docs/fencing.md gives.
#include <gtest/gtest.h>

#include <algorithm>
#include <thread>

#include "stores/file/sqlite.hpp"
#include "support/actor.hpp"
#include "support/files.hpp"

namespace dlock::test {
namespace {

TEST(FenceTest, ItAdmitsTheSameOrAGreaterTokenOnly) {
  Fence fence(Token(5));
  const auto enter = [&](std::int64_t token) { static_cast<void>(fence.enter(Token(token))); };
  EXPECT_EQ(error_of([&] { enter(4); }).code(), Errc::stale_token);
  for (const std::int64_t token : {5, 7, 7}) EXPECT_NO_THROW(enter(token));
  EXPECT_TRUE(contains(error_of([&] { enter(6); }).what(), "token 6, as it has seen 7"));
  EXPECT_EQ(error_of([] { static_cast<void>(Fence().enter({})); }).code(), Errc::invalid_argument);
}

TEST(FenceTest, TheCheckAndTheWriteAreOneStep) {
  Fence fence;
  std::vector<std::int64_t> writes;
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (std::int64_t token = 1; token <= 1000; ++token) {
          try {
            const auto pass = fence.enter(Token(token));
            writes.push_back(token);
          } catch (const Error& error) {
            EXPECT_EQ(error.code(), Errc::stale_token);
          }
        }
      });
    }
  }
  EXPECT_TRUE(std::ranges::is_sorted(writes));
  EXPECT_EQ(writes.back(), 1000);
}

/// Runs the statements of docs/fencing.md, each of which follows a comment that names it.
class SqlFenceTest : public testing::Test {
 protected:
  /// The first column of the first row; 0 if there is none.
  std::int64_t run(const std::string& title, std::int64_t token = 0, std::int64_t quantity = 0) {
    const std::size_t start = docs_.find('\n', docs_.find("-- " + title));
    std::string sql = docs_.substr(start, docs_.find(';', start) - start);
    for (const auto& [name, value] :
         {std::pair(":token", token), {":quantity", quantity}, {":id", 1}}) {
      for (auto at = sql.find(name); at != std::string::npos; at = sql.find(name)) {
        sql.replace(at, std::string_view(name).size(), std::to_string(value));
      }
    }
    return query(sql);
  }

  std::int64_t query(const std::string& sql) {
    return detail::file::Statement(connection_, sql).integer();
  }

  bool write(std::int64_t token, std::int64_t quantity) {
    run("Write", token, quantity);
    return query("SELECT changes()") == 1;
  }

  void SetUp() override {
    run("Create");
    query("INSERT INTO stock (id, quantity) VALUES (1, 10)");
  }

 private:
  std::string docs_ = read_file(DLOCK_SOURCE_DIR "/docs/fencing.md");
  detail::file::Connection connection_{":memory:"};
};

TEST_F(SqlFenceTest, ALateWriteIsRefused) {
  EXPECT_TRUE(write(6, 7));
  EXPECT_FALSE(write(5, 9));
  EXPECT_TRUE(write(6, 6));
  EXPECT_EQ(query("SELECT quantity FROM stock"), 6);
}

TEST_F(SqlFenceTest, AStampedReadShutsOutAWriteThatWouldBeLost) {
  for (const std::int64_t token : {5, 6}) {
    run("Stamp", token);
    EXPECT_EQ(run("Read", token), 10);
  }
  EXPECT_FALSE(write(5, 9));
  run("Stamp", 5);
  EXPECT_EQ(run("Read", 5), 0) << "a stale reader got a row";
  EXPECT_TRUE(write(6, 9));
}

}  // namespace
}  // namespace dlock::test
