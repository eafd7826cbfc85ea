#include "client/connection/launcher_env.h"

#include <unistd.h>

#include "tests/support/matchers.h"

namespace rowfleet {
namespace {

using Variables = std::map<std::string, std::string>;

Environment Having(const Variables& variables) {
  return [variables](const char* name) {
    return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
  };
}

absl::StatusOr<std::string> Identity(const Variables& variables, const ClientOptions& given = {}) {
  RF_ASSIGN_OR_RETURN(const ClientOptions options, WithLauncherIdentity(given, Having(variables)));
  return Cat(options.job, " ", options.rank.value_or(-1), " of ", options.world_size);
}

Variables Torchrun() {
  return {{"RANK", "1"},           {"WORLD_SIZE", "4"},      {"TORCHELASTIC_RUN_ID", "none"},
          {"MASTER_ADDR", "head"}, {"MASTER_PORT", "29500"}, {"TORCHELASTIC_RESTART_COUNT", "2"},
          {"SLURM_PROCID", "0"},   {"SLURM_JOB_ID", "77"},   {"SLURM_STEP_NUM_TASKS", "2"}};
}

TEST(Identity, ComesFromTheInnermostLauncher) {
  EXPECT_EQ(Must(Identity(Torchrun())), "none/head/29500 1 of 4");
  EXPECT_EQ(Must(Identity({{"OMPI_COMM_WORLD_RANK", "2"},
                           {"OMPI_COMM_WORLD_SIZE", "3"},
                           {"PMIX_NAMESPACE", "run9"}})),
            "run9 2 of 3");
  EXPECT_EQ(Must(Identity({{"SLURM_PROCID", "5"},
                           {"SLURM_STEP_NUM_TASKS", "8"},
                           {"SLURM_JOB_ID", "77"},
                           {"SLURM_STEP_ID", "0"}})),
            "77/0 5 of 8");
}

TEST(Identity, ABatchScriptIsNoRankOfAJob) {
  EXPECT_EQ(Must(Identity({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}})), " -1 of 0");
}

TEST(Identity, AProgramInAnInteractiveShellIsNoRankButATaskStartedThereIs) {
  Variables shell = {{"SLURM_PROCID", "0"},
                     {"SLURM_STEP_NUM_TASKS", "4"},
                     {"SLURM_JOB_ID", "77"},
                     {"SLURM_PTY_PORT", "40000"}};
  EXPECT_EQ(Must(Identity(shell)), " -1 of 0");
  shell["SLURM_TASK_PID"] = Cat(getpid());
  EXPECT_EQ(Must(Identity(shell)), "77 0 of 4");
  shell.erase("SLURM_TASK_PID");
  shell["SLURM_PROCID"] = "3";
  EXPECT_EQ(Must(Identity(shell)), "77 3 of 4");
}

TEST(Identity, EverySpellingOfThisHostIsOneMaster) {
  const auto aliases = [](const std::string& master, const ClientOptions& given = {}) {
    Variables variables = Torchrun();
    variables["MASTER_ADDR"] = master;
    const v1::Join::JobAliases all = JobAliasesOf(given, Having(variables));
    return std::set<std::string>(all.names().begin(), all.names().end());
  };
  EXPECT_EQ(aliases("localhost").size(), 1);
  EXPECT_EQ(aliases("localhost"), aliases("127.0.1.1"));
  EXPECT_THAT(aliases("2001:DB8:0::7"),
              ElementsAre("none/2001:DB8:0::7/29500", "none/2001:db8::7/29500"));
  EXPECT_THAT(aliases("localhost", {.job = "mine"}), IsEmpty());
}

TEST(Identity, WhatTheCallerSaysStands) {
  EXPECT_EQ(Must(Identity(Torchrun(), {.job = "mine"})), "mine 1 of 4");
  EXPECT_EQ(Must(Identity(Torchrun(), {.job = "j", .roles = {{"trainer", 4}}})), "j 1 of 4");
  EXPECT_EQ(Must(Identity(Torchrun(), {.role = "sampler", .world_size = 8})),
            "none/head/29500 -1 of 8");
  EXPECT_EQ(Must(Identity(Torchrun(), {.observer = true})), " -1 of 0");
}

TEST(Identity, ABadVariableIsNamed) {
  EXPECT_ERROR(Identity({{"RANK", "first"}, {"WORLD_SIZE", "2"}}), kInvalidArgument,
               "RANK is \"first\"");
}

}  // namespace
}  // namespace rowfleet
