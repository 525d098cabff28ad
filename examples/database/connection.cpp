#include "connection.hpp"

#include <libpq-fe.h>
#include <mysql.h>
#include <mysqld_error.h>

#include <stdexcept>

namespace {

class Postgres final : public Connection {
 public:
  explicit Postgres(const std::string& url) : handle_(PQconnectdb(url.c_str()), PQfinish) {
    // libpq's own message may quote the URL, password and all.
    if (PQstatus(handle_.get()) != CONNECTION_OK) throw std::runtime_error("cannot connect");
  }

  std::optional<std::int64_t> run(const std::string& statement) override {
    const std::unique_ptr<PGresult, void (*)(PGresult*)> result(
        PQexec(handle_.get(), statement.c_str()), PQclear);
    if (PQresultStatus(result.get()) == PGRES_COMMAND_OK) {
      return std::stoll(std::string("0") + PQcmdTuples(result.get()));
    }
    if (PQresultStatus(result.get()) == PGRES_TUPLES_OK) {
      if (PQntuples(result.get()) == 0) return std::nullopt;
      return std::stoll(PQgetvalue(result.get(), 0, 0));
    }
    const char* const code = PQresultErrorField(result.get(), PG_DIAG_SQLSTATE);
    if (code != nullptr && std::string_view(code) == "23505") return std::nullopt;
    throw std::runtime_error(PQerrorMessage(handle_.get()));
  }

 private:
  std::unique_ptr<PGconn, void (*)(PGconn*)> handle_;
};

class Mysql final : public Connection {
 public:
  explicit Mysql(std::string url) {
    const auto take_from = [&url](std::size_t separator) {
      if (separator == std::string::npos) return std::string();
      std::string rest = url.substr(separator + 1);
      url.resize(separator);
      return rest;
    };
    url.erase(0, url.find("://") + 3);
    const std::string database = take_from(url.rfind('/'));
    const std::string port = take_from(url.rfind(':'));
    const std::string host = take_from(url.rfind('@'));
    const std::string password = take_from(url.find(':'));
    // Without the flag, an UPDATE that changes nothing looks like one that was fenced off.
    if (mysql_real_connect(handle_.get(), host.c_str(), url.c_str(), password.c_str(),
                           database.c_str(), static_cast<unsigned>(std::stoi(port)), nullptr,
                           CLIENT_FOUND_ROWS) == nullptr) {
      throw std::runtime_error(mysql_error(handle_.get()));
    }
  }

  std::optional<std::int64_t> run(const std::string& statement) override {
    if (mysql_query(handle_.get(), statement.c_str()) != 0) {
      if (mysql_errno(handle_.get()) == ER_DUP_ENTRY) return std::nullopt;
      throw std::runtime_error(mysql_error(handle_.get()));
    }
    const std::unique_ptr<MYSQL_RES, void (*)(MYSQL_RES*)> rows(mysql_store_result(handle_.get()),
                                                                mysql_free_result);
    if (!rows) return static_cast<std::int64_t>(mysql_affected_rows(handle_.get()));
    char** const row = mysql_fetch_row(rows.get());
    return row != nullptr ? std::optional(std::stoll(*row)) : std::nullopt;
  }

 private:
  std::unique_ptr<MYSQL, void (*)(MYSQL*)> handle_{mysql_init(nullptr), mysql_close};
};

}  // namespace

std::unique_ptr<Connection> Connection::open(const std::string& url) {
  const std::string place = url.substr(0, url.find('?'));
  if (url.starts_with("postgres")) return std::make_unique<Postgres>(place);
  if (url.starts_with("mysql://") || url.starts_with("mariadb://"))
    return std::make_unique<Mysql>(place);
  throw std::runtime_error("--database needs a postgres:// or mysql:// URL");
}
