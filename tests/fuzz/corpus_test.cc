// The fuzzer's seeds, and all that it has ever found.
#include "tests/fuzz/targets.h"
#include "tests/support/files.h"

namespace rowfleet {
namespace {

TEST(FuzzCorpus, BreaksNoParser) {
  for (const auto& [name, target] : fuzz::Targets()) {
    const TempDir folder;
    for (const auto& file :
         std::filesystem::directory_iterator(InSource("tests/fuzz/corpus/" + name))) {
      const fuzz::Target run = target;
      EXPECT_NO_THROW(run(Must(ReadFile(file.path())), folder.Path(""))) << file.path();
    }
  }
}

}  // namespace
}  // namespace rowfleet
