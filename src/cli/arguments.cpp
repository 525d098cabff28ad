#include "cli/arguments.hpp"

#include <fmt/core.h>
#include <pwd.h>
#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <array>
#include <dlock/error.hpp>

#include "base/duration.hpp"
#include "base/text.hpp"

namespace dlock::cli {
namespace {

struct Manual {
  std::string_view word, operands, summary, examples;
};

/// In the order of Subcommand.
constexpr std::array<Manual, 3> manuals = {{
    {.word = "run",
     .operands = "NAME...",
     .summary = "Runs COMMAND while holding every NAME.",
     .examples = "dlock run backup -- rsync -a /data /mnt/backup\n"
                 "  dlock run --limit 4 --store redis://cache:6379 encoder -- ./encode.sh"},
    {.word = "once",
     .operands = "--keep DURATION NAME",
     .summary = "Runs COMMAND while holding NAME, unless a run that began within DURATION "
                "succeeded.\nUnder cron, DURATION must be shorter than the schedule's period.",
     .examples = "dlock once --keep 12h --store redis://cache:6379 nightly-report -- ./report.sh"},
    {.word = "lead",
     .operands = "NAME",
     .summary = "Runs COMMAND while it is the leader of NAME. After a loss, it stands again.",
     .examples =
         "dlock lead --label 10.0.0.5:8080 --store redis://cache:6379 scheduler -- ./serve"},
}};

const Manual& manual_of(Subcommand subcommand) {
  return manuals.at(static_cast<std::size_t>(subcommand));
}

std::string synopsis_of(Subcommand subcommand) {
  const Manual& manual = manual_of(subcommand);
  return fmt::format("dlock {} [OPTIONS] {} -- COMMAND [ARG...]", manual.word, manual.operands);
}

constexpr std::string_view footer = R"(Durations read as 500ms, 2s, 1h30m, 1d, or bare seconds.
COMMAND gets DLOCK_NAME and DLOCK_TOKEN, and is stopped if the lock is lost.
A password that the URL does not give is taken from DLOCK_PASSWORD.

Exit codes:
  COMMAND's own, or 128 + its signal   it ran under the lock
  64        bad usage, name or URL     75   busy
  69        the store failed           79   the lock was lost, or --max-hold ended it
  126, 127  COMMAND could not be run

For example:
  )";

class Formatter final : public CLI::Formatter {
  std::string make_usage(const CLI::App* app, std::string /*name*/) const override {
    return fmt::format("Usage: {}\n", app->get_name());
  }
};

/// What CLI11 fills in. Values stay text, so that the messages about them are ours.
struct Words {
  std::optional<std::string> wait, lease, max_hold, conflict_exit_code, limit, keep;
  bool no_wait = false;
};

void describe_options(CLI::App& app, Words& words, Arguments& result) {
  // Not add_option(), which would read an empty value as no value at all.
  const auto add = [&app](const char* flags, std::optional<std::string>& target, const char* type,
                          const char* help) {
    const auto keep = [&target](const std::string& value) { target = value; };
    app.add_option_function<std::string>(flags, keep, help)->type_name(type);
  };
  if (result.subcommand == Subcommand::once) {
    add("--keep", words.keep, "DURATION", "For how long from its start a success counts");
  }
  app.add_option("--store")
      ->description(
          "Default: $DLOCK_STORE, else file://$HOME/.local/state/dlock.\nGiven more than "
          "once, the names are held on all of the stores")
      ->type_name("URL")
      ->take_all();
  if (result.subcommand == Subcommand::run) {
    app.add_flag("-s,--shared", result.shared, "Share with others who give --shared");
    add("--limit", words.limit, "N", "Let up to N hold it together");
  }
  app.add_flag("-n,--no-wait", words.no_wait, "Give up at once if the lock is busy");
  add("-w,--wait", words.wait, "DURATION", "Give up after this long (default: never)");
  add("--lease", words.lease, "DURATION", "How long a crash blocks others (default: 30s)");
  add("--max-hold", words.max_hold, "DURATION", "Stop COMMAND after this long");
  app.add_option("--label", result.client.label, "Shown to those who wait");
  add("-E,--conflict-exit-code", words.conflict_exit_code, "N",
      "Exit with N if busy (default: 75)");
  app.add_flag("-v,--verbose", result.verbose, "Report what happens to the lock on standard error");
}

/// The words as CLI11 needs them: last first, and such that an option whose value is an empty shell
/// variable does not take the next option for its value.
std::vector<std::string> prepared(std::span<const std::string> words) {
  std::vector<std::string> result;
  for (const std::string& word : words) {
    if (!result.empty() && result.back() == "--label" && word.starts_with('-')) {
      refuse_usage("--label lacks its text; if that begins with a dash, write --label=TEXT");
    }
    if (word.starts_with("--") && word.find('=') == word.size() - 1) {
      result.insert(result.end(), {word.substr(0, word.size() - 1), ""});
    } else {
      result.push_back(word);
    }
  }
  std::ranges::reverse(result);
  return result;
}

void refuse_unknown_options(const CLI::App& app) {
  for (const std::string& word : app.remaining()) {
    if (!word.starts_with('-')) continue;
    std::vector<std::string> names;
    for (const CLI::Option* const option : app.get_options()) {
      if (option->nonpositional()) names.push_back(option->get_name());
    }
    const std::vector<std::string_view> known(names.begin(), names.end());
    refuse_usage(
        fmt::format("unknown option {}; the nearest is {}, and COMMAND's own options go "
                    "after --",
                    quote_word(word), detail::nearest(word.substr(0, word.find('=')), known)));
  }
}

std::chrono::milliseconds duration_of(std::string_view option, const std::string& text) {
  const auto duration = detail::parse_duration(text);
  if (!duration) {
    refuse_usage(
        fmt::format("{} {} is not a duration of up to ten years; write it as 500ms, 2s, "
                    "1h30m, 1d or 0.5",
                    option, quote_word(text)));
  }
  return *duration;
}

int busy_code_of(const std::string& text) {
  const auto code = detail::to_integer<std::uint8_t>(detail::trim(text));
  if (!code) {
    refuse_usage(
        fmt::format("-E {} is not an exit code; give one from 0 to 255", quote_word(text)));
  }
  return *code;
}

std::int64_t limit_of(const std::string& text) {
  const auto limit = detail::to_integer<std::int64_t>(detail::trim(text));
  if (!limit) {
    refuse_usage(
        fmt::format("--limit {} is not a whole number; give one such as 4", quote_word(text)));
  }
  return *limit;
}

/// A URL that lacks its --store would be locked as a name, on the wrong store and with its
/// password.
void refuse_stray_url(const std::string& name) {
  const std::size_t end = name.find("://");
  const std::string scheme = detail::lower_case(name.substr(0, end));
  if (end == std::string::npos || scheme == "http" || scheme == "https") return;
  refuse_usage(
      fmt::format("{} may be a name or a store; put --store before a store, and lock such a "
                  "name by itself",
                  quote_word(name)));
}

void check_operands(const Arguments& result) {
  const std::string synopsis = synopsis_of(result.subcommand);
  if (result.names.empty()) refuse_usage("no lock is named; write " + synopsis);
  if (result.names.size() == 1) return;
  if (result.subcommand != Subcommand::run) refuse_usage("give one NAME; write " + synopsis);
  std::ranges::for_each(result.names, refuse_stray_url);
}

void read_values(const Words& given, Arguments& result) {
  if (given.no_wait && given.wait) refuse_usage("--no-wait and --wait disagree; give one of them");
  if (result.shared && given.limit) refuse_usage("--shared and --limit disagree; give one of them");
  if (result.subcommand == Subcommand::once && !given.keep) {
    refuse_usage(
        "say for how long a success counts, as in --keep 12h; under cron, make that "
        "shorter than the schedule's period");
  }
  if (given.no_wait) result.wait = {};
  if (given.wait) result.wait = duration_of("--wait", *given.wait);
  if (given.keep) result.keep = duration_of("--keep", *given.keep);
  if (given.limit) result.limit = limit_of(*given.limit);
  if (given.lease) result.client.lease = duration_of("--lease", *given.lease);
  if (given.max_hold) result.lock.max_hold = duration_of("--max-hold", *given.max_hold);
  if (given.conflict_exit_code) result.busy_exit_code = busy_code_of(*given.conflict_exit_code);
}

std::string default_store() {
  if (std::string url = environment("DLOCK_STORE"); !url.empty()) return url;
  std::string home = environment("HOME");
  if (home.empty()) {  // As under systemd.
    const passwd* const user =
        getpwuid(getuid());  // NOLINT(concurrency-mt-unsafe): no threads yet.
    if (user != nullptr) home = user->pw_dir;
  }
  if (!home.starts_with('/')) {
    refuse_usage("HOME is not an absolute path, so there is no default store; give --store URL");
  }
  std::string url = "file://";
  for (const char c : home) {
    url += c == '/' ? "/" : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return url + "/.local/state/dlock";
}

}  // namespace

std::optional<Subcommand> subcommand_named(std::string_view word) {
  const auto* const found = std::ranges::find(manuals, word, &Manual::word);
  if (found == manuals.end()) return std::nullopt;
  return static_cast<Subcommand>(found - manuals.begin());
}

std::optional<Arguments> parse_arguments(Subcommand subcommand,
                                         std::span<const std::string> words) {
  // CLI11 must not see the command: it would rewrite an argument such as [a,b].
  const auto dashes = std::ranges::find(words, "--");
  Arguments result;
  result.subcommand = subcommand;
  if (dashes != words.end()) result.command.assign(dashes + 1, words.end());

  const Manual& manual = manual_of(subcommand);
  CLI::App app(std::string(manual.summary), synopsis_of(subcommand));
  app.formatter(std::make_shared<Formatter>())->footer(std::string(footer).append(manual.examples));
  app.allow_extras();  // The names: as an option of many values, they would be rewritten too.
  Words given;
  describe_options(app, given, result);
  bool wants_help = false;
  try {
    app.parse(prepared({words.begin(), dashes}));
  } catch (const CLI::CallForHelp&) {
    wants_help = true;
  } catch (const CLI::ParseError& error) {
    const std::string_view problem = error.what();  // After an = it may quote a value.
    refuse_usage(fmt::format("{}; see dlock {} --help",
                             detail::printable(detail::trim(problem.substr(0, problem.find('=')))),
                             manual.word));
  }
  // Not for `dlock run job df -h`, which would then succeed without having run anything.
  if (wants_help && app.remaining().size() <= 1) {
    fmt::print("{}", app.help());
    return std::nullopt;
  }

  if (result.command.empty()) refuse_usage("no command follows --; write " + app.get_name());
  refuse_unknown_options(app);
  result.names = app.remaining();
  check_operands(result);
  read_values(given, result);
  result.stores = app.get_option("--store")->results();
  if (result.stores.empty()) result.stores = {default_store()};
  result.client.password = environment("DLOCK_PASSWORD");
  return result;
}

void refuse_usage(const std::string& problem) {
  throw Error(Errc::invalid_argument, problem);
}

std::string quote_word(std::string_view word) {
  const bool short_option = word.starts_with('-') && !word.starts_with("--");  // As in -pSECRET.
  const std::size_t cut = short_option ? 1 : word.find_first_of("=:");
  if (cut == std::string_view::npos || cut + 1 >= word.size()) return detail::quote(word);
  return detail::quote(std::string(word.substr(0, cut + 1)) + "...");
}

std::string environment(const char* name) {
  const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): dlock sets none.
  return value == nullptr ? "" : value;
}

}  // namespace dlock::cli
