#include <gmock/gmock.h>

#include <cstdlib>

#include "tests/support/process.h"

int main(int argc, char** argv) {
  // The tests may themselves be run by a launcher, or by someone who has a fleet.
  for (const char* name :
       {"ROWFLEET_TOKEN", "ROWFLEET_TOKEN_FILE", "ROWFLEET_JOB", "ROWFLEET_ROLE", "ROWFLEET_LOG",
        "RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID", "SLURM_JOB_ID", "DGL_NUM_SERVER"}) {
    unsetenv(name);
  }
  const rowfleet::TempDir state;  // For coordinators.
  setenv("XDG_STATE_HOME", state.Path("state").c_str(), 1);
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
