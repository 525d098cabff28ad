#include "support/sql_server.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <map>

#include "base/text.hpp"
#include "core/process.hpp"
#include "stores/sql/mysql_connection.hpp"
#include "stores/sql/postgres_connection.hpp"
#include "support/waiting.hpp"

namespace dlock::test {
namespace {

using detail::BootClock;

Words operator+(Words one, const Words& other) {
  one.insert(one.end(), other.begin(), other.end());
  return one;
}

std::string folder_named_by(const char* variable) {
  const char* const folder = secure_getenv(variable);
  return folder != nullptr ? folder : "";
}

/// PostgreSQL and PgBouncer refuse to run as root.
Words as_nobody(const TempDir& directory, const char* death_signal) {
  if (geteuid() != 0) return {"setpriv", "--pdeathsig", death_signal};
  output_of({"chown", "-R", "65534:65534", directory.path()});
  return {"setpriv",       "--reuid=65534", "--regid=65534", "--clear-groups",
          "--pdeathsig",   death_signal,    "env",           "-C",
          directory.path()};
}

void await_server(Process& process, const std::string& url) {
  await("an SQL server", [&] {
    if (!process.running()) {
      throw std::runtime_error("a server did not start; scripts/setup installs it. It said:\n" +
                               process.output() + process.errors());
    }
    try {
      return SqlConnection(url)("SELECT 1") == "1";
    } catch (const detail::sql::DriverError&) {
      return false;
    }
  });
}

}  // namespace

std::string fresh_identifier() {
  return fmt::format("t{:x}", detail::random_number());
}

SqlConnection::SqlConnection(const std::string& url)
    : settings_(std::make_unique<detail::sql::Settings>(detail::Url(url), "", 0)) {
  const detail::Endpoint& server = settings_->servers.front();
  if (url.starts_with("postgres")) {
    connection_ = std::make_unique<detail::sql::PostgresConnection>(*settings_, server,
                                                                    BootClock::now() + patience);
  } else {
    detail::sql::start_mysql_library();
    connection_ = detail::sql::connect_to_mysql(*settings_, server, BootClock::now() + patience);
  }
}

std::string SqlConnection::operator()(const std::string& statements) {
  Words values;
  const auto results = connection_->run({statements}, BootClock::now() + patience);
  for (const detail::sql::Row& row : results.back().rows) values = std::move(values) + row;
  return fmt::to_string(fmt::join(values, " "));
}

std::int64_t SqlConnection::changes(const std::string& statement) {
  return connection_->run({statement}, BootClock::now() + patience).back().changed;
}

bool SqlConnection::has_table(const std::string& name) {
  return integer("SELECT COUNT(*) FROM information_schema.tables WHERE table_name = '" + name +
                 "'") > 0;
}

SqlServer::SqlServer(SqlKind kind, const SqlOptions& options) : kind_(kind) {
  if (options.tls != nullptr) {
    for (const std::string& file : {options.tls->ca, options.tls->certificate, options.tls->key}) {
      std::filesystem::copy(file, directory_.path());
    }
  }
  is_postgres() ? set_up_postgres(options) : set_up_mysql(options);
  start();
  SqlConnection(url(own_host(), {}, is_postgres() ? "postgres" : "mysql"))("CREATE DATABASE locks");
  if (kind == SqlKind::pgbouncer) start_pooler();
}

SqlServer::~SqlServer() {
  try {
    kill();
  } catch (const std::exception&) {
    process_.reset();
  }
}

const SqlServer& SqlServer::shared(SqlKind kind) {
  static std::map<SqlKind, SqlServer> servers;
  return servers.try_emplace(kind, kind).first->second;
}

void SqlServer::set_up_postgres(const SqlOptions& options) {
  std::string programs = folder_named_by("DLOCK_TEST_POSTGRES");
  if (programs.empty()) programs = detail::split(output_of({"pg_config", "--bindir"}), '\n').at(0);
  const std::string data = directory_ / "data";
  write_file(directory_ / "hba.conf",
             fmt::format("local all all trust\nhost all admin 127.0.0.1/32 trust\n{}\n"
                         "host all all 127.0.0.1/32 scram-sha-256\n",
                         options.tls != nullptr
                             ? fmt::format("hostssl all {} 127.0.0.1/32 trust clientcert=verify-ca",
                                           certified_user)
                             : ""));
  const Words user = as_nobody(directory_, "QUIT");
  output_of(user + Words{programs + "/initdb", "-D", data, "-U", "admin", "-A", "trust", "-E",
                         "UTF8", "--locale=C", "--no-sync", "--wal-segsize=4"});
  command_ = user + (options.durable ? Words{} : Words{"eatmydata"}) +
             Words{programs + "/postgres",
                   "-D",
                   data,
                   "--listen_addresses=127.0.0.1",
                   fmt::format("--port={}", port_.number()),
                   "--unix_socket_directories=" + directory_.path(),
                   "--hba_file=" + directory_ / "hba.conf",
                   "--max_connections=200",
                   "--dynamic_shared_memory_type=mmap"};
  if (options.tls == nullptr) return;
  command_ = command_ + Words{"--ssl=on", "--ssl_ca_file=" + directory_ / "ca.pem",
                              "--ssl_cert_file=" + directory_ / "certificate.pem",
                              "--ssl_key_file=" + directory_ / "key.pem"};
}

void SqlServer::set_up_mysql(const SqlOptions& options) {
  const std::string mysql = folder_named_by("DLOCK_TEST_MYSQL");
  Words common = {"--no-defaults", "--datadir=" + directory_ / "data",
                  "--tmpdir=" + directory_.path(),
                  mysql.empty() ? "--innodb-log-file-size=16M" : "--mysqlx=OFF"};
  if (geteuid() == 0) common.emplace_back("--user=root");
  output_of(mysql.empty()
                ? Words{"eatmydata", "mariadb-install-db"} + common +
                      Words{"--auth-root-authentication-method=normal", "--skip-test-db",
                            "--skip-name-resolve"}
                : Words{"eatmydata", mysql + "/mysqld"} + common + Words{"--initialize-insecure"});
  command_ = (options.durable ? Words{} : Words{"eatmydata"}) +
             Words{mysql.empty() ? "/usr/sbin/mariadbd" : mysql + "/mysqld"} + common +
             Words{"--bind-address=127.0.0.1", fmt::format("--port={}", port_.number()),
                   "--socket=" + socket(), "--max-connections=300", "--innodb-use-native-aio=0"};
  if (!options.durable) command_.emplace_back("--innodb-flush-method=fsync");
  if (options.tls != nullptr) {
    command_ = command_ + Words{"--ssl-ca=" + directory_ / "ca.pem",
                                "--ssl-cert=" + directory_ / "certificate.pem",
                                "--ssl-key=" + directory_ / "key.pem"};
  } else if (!mysql.empty()) {
    command_.emplace_back("--tls-version=");  // It would make a certificate of its own.
  }
}

void SqlServer::start_pooler() {
  write_file(directory_ / "users", "\"admin\" \"\"\n");
  write_file(
      directory_ / "pooler.ini",
      fmt::format("[databases]\nlocks = host=127.0.0.1 port={} user=admin\n[pgbouncer]\n"
                  "listen_addr=127.0.0.1\nlisten_port={}\nunix_socket_dir=\nauth_type=trust\n"
                  "auth_file={}\n"
                  "pool_mode=transaction\ndefault_pool_size=4\nmax_client_conn=500\n"
                  "server_round_robin=1\n",
                  port_.number(), pooler_port_.number(), directory_ / "users"));
  pooler_ = std::make_unique<Process>(as_nobody(directory_, "KILL") +
                                      Words{"/usr/sbin/pgbouncer", directory_ / "pooler.ini"});
  await_server(*pooler_, url());
}

std::uint16_t SqlServer::port() const {
  return (kind_ == SqlKind::pgbouncer ? pooler_port_ : port_).number();
}

std::string SqlServer::own_host() const {
  return fmt::format("127.0.0.1:{}", port_.number());
}

std::string SqlServer::url(const std::string& hosts, const std::string& user_info,
                           const std::string& database) const {
  const std::string administrator = is_postgres() ? "admin" : "root";
  return fmt::format("{}://{}@{}/{}", is_postgres() ? "postgres" : "mysql",
                     user_info.empty() ? administrator : user_info, hosts.empty() ? host() : hosts,
                     database);
}

std::string SqlServer::socket() const {
  return is_postgres() ? directory_.path() : directory_ / "socket";
}

SqlConnection SqlServer::connect() const {
  return SqlConnection(url(own_host()));
}

void SqlServer::kill() {
  if (process_ && is_postgres() && process_->running()) {
    process_->signal(SIGQUIT);  // It ends its children, and saves nothing.
    process_->wait();
  }
  process_.reset();
}

void SqlServer::start() {
  process_ = std::make_unique<Process>(command_);
  await_server(*process_, url(own_host(), {}, is_postgres() ? "postgres" : "mysql"));
}

void SqlServer::demote() {
  kill();
  if (is_postgres()) {
    write_file(directory_ / "data/standby.signal", "");
  } else {
    command_.emplace_back("--read-only");
  }
  start();
}

}  // namespace dlock::test
