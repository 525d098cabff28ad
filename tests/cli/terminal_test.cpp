// dlock run at a real pseudo-terminal.
#include <gtest/gtest.h>

#include <csignal>

#include "support/actor.hpp"
#include "support/files.hpp"
#include "support/run_script.hpp"

namespace dlock::test {
namespace {

class TerminalTest : public testing::Test {
 protected:
  [[nodiscard]] Process at_terminal(const Words& command) const {
    return {command,
            {.environment = {"DLOCK_STORE=" + store, "D=" DLOCK_COMMAND, "TERM=dumb", "HISTFILE="},
             .terminal = true}};
  }

  TempDir directory;
  std::string store = "file://" + directory.path();
};

TEST_F(TerminalTest, WhileItWaitsItSaysWhoHoldsAndThenTheCommandReadsTheTerminal) {
  Guard guard = Actor(store, long_lease, {.label = "the backup"}).take("job");
  Process dlock = at_terminal(run_script(store, {"job"}, "read word </dev/tty; echo got $word"));
  EXPECT_TRUE(dlock.await_line("waiting for \"job\", held by pid " + std::to_string(getpid()))
                  .ends_with("(the backup)"));
  guard.release();
  dlock.type("hello\n");
  EXPECT_EQ(dlock.await_line("got "), "hello");
  EXPECT_EQ(dlock.wait(), 0);
}

TEST_F(TerminalTest, ControlCReachesTheCommandOnce) {
  // Signals are passed on in order, so a second SIGINT would come before the SIGUSR1.
  Process dlock =
      at_terminal(run_script(store, {"job"},
                             "n=0; trap 'n=$((n + 1)); echo interrupted' INT; trap 'exit $n' USR1; "
                             "echo started; while :; do sleep 0.02; done"));
  dlock.await_line("started");
  dlock.freeze();  // Or a second one could merge with the first.
  dlock.type("\x03");
  dlock.await_line("interrupted");
  dlock.signal(SIGCONT);
  dlock.signal(SIGUSR1);
  EXPECT_EQ(dlock.wait(), 1);
}

TEST_F(TerminalTest, ControlCEndsTheScriptAroundItAndFreesTheLock) {
  Process script = at_terminal(
      {"bash", "-c", "$D run job -- sh -c 'echo started; exec sleep 100'; echo went on"});
  script.await_line("started");
  script.type("\x03");
  EXPECT_EQ(script.wait(), -SIGINT);
  EXPECT_FALSE(contains(script.output(), "went on"));
  EXPECT_TRUE(Actor(store, long_lease).try_take("job"));
}

TEST_F(TerminalTest, ControlCReachesACommandInAProcessGroupOfItsOwn) {
  Process dlock = at_terminal({DLOCK_COMMAND, "run", "job", "--", "timeout", "100", "sh", "-c",
                               "echo started; exec sleep 100"});
  dlock.await_line("started");
  dlock.type("\x03");
  EXPECT_EQ(dlock.wait(), -SIGINT);
}

TEST_F(TerminalTest, TheTerminalIsTakenBackFromAShellThatHadToBeKilled) {
  Process script = at_terminal({"sh", "-c",
                                "$D run --lease 3s --max-hold 1s job -- bash --norc -i; echo "
                                "code=$?; read word; echo got=$word"});
  EXPECT_EQ(script.await_line("code="), "79");
  script.type("hello\n");
  EXPECT_EQ(script.await_line("got="), "hello");
}

TEST_F(TerminalTest, ControlZSuspendsTheJobAndFgResumesIt) {
  Process shell = at_terminal({"bash", "--norc", "-i"});
  shell.type("$D run job -- sh -c 'echo \"pid\"=$$; read word; echo \"got\"=$word'\n");
  const pid_t command = await_pid(shell, "pid=");
  shell.type("\x1a");
  shell.await_line("Stopped");
  EXPECT_TRUE(eventually([&] { return state_of(command) == 'T'; }));

  shell.type("fg; echo \"code\"=$?\n");
  ASSERT_TRUE(eventually([&] { return state_of(command) != 'T'; }));
  shell.type("hello\n");
  EXPECT_EQ(shell.await_line("got="), "hello");
  EXPECT_EQ(shell.await_line("code="), "0");
}

TEST_F(TerminalTest, AHangUpEndsTheCommandUnlessItRunsUnderNohup) {
  Process dlock = at_terminal(run_script(store, {"job"}, "echo started; exec sleep 100"));
  dlock.await_line("started");
  dlock.close_input();
  EXPECT_EQ(dlock.wait(), 129);

  Words command = run_script(store, {"job"}, "echo started; kill -HUP 0; cat");
  command.insert(command.begin(), "nohup");
  Process immune(command);
  immune.close_input();
  EXPECT_EQ(immune.wait(), 0);
}

}  // namespace
}  // namespace dlock::test
