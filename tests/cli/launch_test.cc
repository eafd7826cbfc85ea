#include <csignal>
#include <filesystem>

#include "absl/strings/str_split.h"
#include "base/text_file.h"
#include "tests/support/sshd.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

enum class Way { kDirect, kSsh };

void PrintTo(Way way, std::ostream* out) { *out << (way == Way::kSsh ? "ssh" : "direct"); }

// Two machines. Over ssh they are two hosts.
class Launching : public ::testing::TestWithParam<Way> {
 protected:
  void SetUp() override {
    FleetConfig fleet = ports_.config;
    if (GetParam() == Way::kSsh) {
      if (kSanitized) GTEST_SKIP() << "it runs little of our code that the direct way does not";
      if (!Sshd::CanRun()) GTEST_SKIP() << "user namespaces are not allowed";
      sshd_.emplace();
      fleet.servers[1].host = "127.0.0.2";
    }
    ip_config_ = folder_.Write("it's $(a) fleet", fleet.ToString());
  }

  // The trainers run `script`, with the test's folder as $DIR.
  Program Launch(const std::string& script, std::vector<std::string> flags = {},
                 const std::vector<std::string>& arguments = {}) const {
    flags.insert(flags.begin(), {Built("rowfleet"), "launch", "--ip-config", ip_config_, "--env",
                                 "DIR=" + folder_.Path(""), "--env", "BIN=" + Built("")});
    if (sshd_) flags.insert(flags.end(), {"--always-ssh", "--ssh-config", sshd_->client_config()});
    flags.insert(flags.end(), {"--", "sh", "-c", script, "sh"});
    flags.insert(flags.end(), arguments.begin(), arguments.end());
    return Program(flags);
  }

  std::string Read(const std::string& name) const {
    return ReadFile(folder_.Path(name)).value_or("");
  }

  // Each trainer leaves a process in another session, and notes it, itself and the servers.
  static constexpr const char* kLeaveProcesses = R"(
      setsid sleep 600 & echo $! $$ >> "$DIR/pids"
      "$BIN/rowfleet" status --ip-config "$ROWFLEET_IP_CONFIG" --wait 50 --json |
        sed -n 's/.*"pid": \([0-9]*\).*/\1/p' >> "$DIR/pids"
      touch "$DIR/ready$RANK"; echo ready
      )";

  std::vector<pid_t> StillAlive() const {
    std::vector<pid_t> pids;
    for (const auto word :
         absl::StrSplit(Read("pids"), absl::ByAnyChar(" \n"), absl::SkipEmpty())) {
      pids.push_back(std::stoi(std::string(word)));
    }
    EXPECT_EQ(pids.size(), 8);
    std::erase_if(pids, std::not_fn(IsAlive));
    return pids;
  }

  TempDir folder_;
  const LoopbackFleet ports_ = Must(LoopbackFleet::Reserve(2));
  std::optional<Sshd> sshd_;
  std::string ip_config_;
};

INSTANTIATE_TEST_SUITE_P(Ways, Launching, ::testing::Values(Way::kDirect, Way::kSsh),
                         ::testing::PrintToStringParamName());

TEST_P(Launching, TrainersGetTheirRanksTheirArgumentsAndAFleetWithASecretToken) {
  const std::vector<std::string> arguments = {
      "", "a b", "[1,2]", "--", "$(x) `y` ; '\"\\", "two\nlines", "\xff*", "--help"};
  Program launch = Launch(R"(
      printf '%s|' "$@" > "$DIR/arguments$RANK"
      echo "$RANK of $WORLD_SIZE, local $LOCAL_RANK, $DGL_NUM_CLIENT clients, $DGL_DIST_MODE, $MASTER_ADDR"
      printf 'no line end' >&2
      echo "$ROWFLEET_TOKEN" > "$DIR/token$RANK"
      "$BIN/rowfleet" status --ip-config "$DGL_IP_CONFIG" --wait 50 > /dev/null || exit 3
      ROWFLEET_TOKEN= "$BIN/rowfleet" status --ip-config "$DGL_IP_CONFIG" > /dev/null 2>&1 && exit 4
      cat /proc/[0-9]*/cmdline 2> /dev/null | grep -qaFf "$DIR/token$RANK" && exit 5
      exit 0)",
                          {"--num-trainers=2", "--num-samplers=1"}, arguments);
  ASSERT_EQ(launch.Wait(), 0) << launch.errors() << (sshd_ ? sshd_->log() : "");
  std::string joined;
  for (const std::string& argument : arguments) joined += argument + "|";
  for (int rank = 0; rank < 4; ++rank) {
    EXPECT_EQ(Read(Cat("arguments", rank)), joined);
    EXPECT_THAT(launch.output(),
                HasSubstr(Cat("[trainer ", rank, "] ", rank, " of 4, local ",
                              sshd_ ? rank % 2 : rank, ", 8 clients, distributed, 127.0.0.1\n")));
    EXPECT_THAT(launch.errors(), HasSubstr(Cat("[trainer ", rank, "] no line end\n")));
    EXPECT_EQ(Read(Cat("token", rank)), Read("token0"));
  }
  EXPECT_EQ(Read("token0").size(), 65);
  EXPECT_THAT(launch.errors(), HasSubstr("[servers 127.0.0.1] "));
  if (sshd_) {
    EXPECT_THAT(sshd_->log(), HasSubstr("Accepted publickey for tester"));
  }
}

TEST_P(Launching, TheFirstFailureIsReturnedAndNothingIsLeft) {
  Program launch = Launch(Cat(kLeaveProcesses, R"(
      [ "$RANK" = 0 ] && exec sleep 600
      until [ -e "$DIR/ready0" ]; do sleep 0.01; done
      echo last words >&2; exit 42)"));
  EXPECT_EQ(launch.Wait(), 42);
  EXPECT_THAT(launch.errors(), AllOf(HasSubstr("[trainer 1] last words"),
                                     HasSubstr("trainer 1 has ended with code 42")));
  EXPECT_THAT(StillAlive(), IsEmpty());
}

TEST_P(Launching, NothingIsLeftAfterCtrlCOrAKill) {
  for (const int signal : {SIGINT, SIGKILL}) {
    std::filesystem::remove(folder_.Path("pids"));
    Program launch = Launch(Cat(kLeaveProcesses, "exec sleep 600"));
    ASSERT_TRUE(launch.AwaitOutput("[trainer 0] ready") && launch.AwaitOutput("[trainer 1] ready"))
        << launch.errors();
    launch.Signal(signal);
    EXPECT_EQ(launch.Wait(), 128 + signal);
    if (signal == SIGKILL) {
      EXPECT_TRUE(Eventually([&] { return StillAlive().empty(); }));
    }
    EXPECT_THAT(StillAlive(), IsEmpty());
  }
}

TEST_P(Launching, ServersOutlastTheLastTrainer) {
  // The other host's trainer is gone by then.
  Program launch = Launch(R"(
      [ "$RANK" = 1 ] && echo $$ > "$DIR/other" && echo ready && exec sleep 600
      last() {
        read other < "$DIR/other"
        while kill -0 $other; do sleep 0.01; done 2> /dev/null
        "$BIN/rowfleet" checkpoint save --ip-config "$ROWFLEET_IP_CONFIG"; exit
      }
      trap last TERM; sleep 600 & echo ready; wait)",
                          {"--checkpoint-dir", folder_.Path("")});
  ASSERT_TRUE(launch.AwaitOutput("[trainer 0] ready") && launch.AwaitOutput("[trainer 1] ready"))
      << launch.errors();
  launch.Signal(SIGTERM);
  EXPECT_EQ(launch.Wait(), 128 + SIGTERM);
  EXPECT_THAT(launch.output(), HasSubstr("[trainer 0] checkpoint-000001")) << launch.errors();
}

TEST_P(Launching, WhatCannotStartIsNamed) {
  Program no_plugin = Launch("exec sleep 600", {"--plugin=/no/such.so"});
  EXPECT_EQ(no_plugin.Wait(), 1);
  EXPECT_THAT(no_plugin.errors(),
              AllOf(HasSubstr("/no/such.so"), HasSubstr("has ended with code 1")));
  Program no_shell = Launch("", {"--env", "PATH=/no/such"});
  EXPECT_EQ(no_shell.Wait(), 1);
  EXPECT_THAT(no_shell.errors(), HasSubstr("no program \"sh\" on PATH"));
  if (!sshd_) return;
  Program no_agent = Launch("", {"--remote-program", "/no/it's; true"});
  EXPECT_EQ(no_agent.Wait(), 127);
  EXPECT_THAT(no_agent.errors(), HasSubstr("/no/it's; true"));
}

}  // namespace
}  // namespace rowfleet
