#include "server/replication/view_store/view_store.h"

#include <future>

#include "base/text_file.h"
#include "tests/support/etcd.h"

namespace rowfleet {
namespace {

using replication::View;

View ViewAt(uint64_t epoch, int primary) {
  const replication::ReplicaId member{primary, Incarnation{0xfedcba9876543210}, 3};
  return {epoch, 1, member, {member, {primary + 1, Incarnation{1}}}};
}

constexpr ViewKey kKey{Generation{7}, 1};

void ExpectComparesAndSwaps(const std::string& address) {
  const Event never;
  const auto open = [&] {
    return ViewStore::Open(Must(ViewStoreAddress::Parse(address)), {}, never);
  };
  // Each is safe to repeat, and a busy machine may make one time out.
  const auto access = [](ViewStore& store, const ViewKey& key, const std::optional<View>& swap) {
    absl::StatusOr<View> view;
    EXPECT_TRUE(Eventually([&] { return (view = store.Access(key, swap)).ok(); }));
    return Must(view);
  };
  const auto store = open();
  EXPECT_EQ(access(*store, kKey, std::nullopt).epoch, 0);
  EXPECT_EQ(access(*store, kKey, ViewAt(2, 0)).epoch, 0);
  EXPECT_EQ(access(*store, kKey, ViewAt(1, 0)), ViewAt(1, 0));
  EXPECT_EQ(access(*store, kKey, ViewAt(1, 5)), ViewAt(1, 0));
  EXPECT_EQ(access(*store, {Generation{8}, 1}, std::nullopt).epoch, 0);
  EXPECT_EQ(access(*store, {Generation{7}, 10}, std::nullopt).epoch, 0);
  for (uint64_t epoch = 2; epoch < 6; ++epoch) {
    auto rival =
        std::async(std::launch::async, [&] { return access(*open(), kKey, ViewAt(epoch, 1)); });
    const View winner = access(*open(), kKey, ViewAt(epoch, 2));
    EXPECT_EQ(winner.epoch, epoch);
    EXPECT_EQ(rival.get(), winner);
  }
}

class Coordinator : public ::testing::Test {
 protected:
  Program Start(int port = 0) const {
    return Program({Built("rowfleet"), "coordinator", "--state", state_, "--bind",
                    ports_.config.servers[port].ToString()});
  }

  absl::StatusOr<View> Access(const std::optional<View>& swap_for) const {
    const Event never;
    absl::StatusOr<View> view;
    const auto store = ViewStore::Open({{ports_.config.servers[0]}}, {}, never);
    EXPECT_TRUE(Eventually([&] { return (view = store->Access(kKey, swap_for)).ok(); }));
    return view;
  }

  TempDir folder_;
  const std::string state_ = folder_.Path("state");
  LoopbackFleet ports_ = Must(LoopbackFleet::Reserve(2));
};

TEST_F(Coordinator, ComparesAndSwaps) {
  const Program coordinator = Start();
  ExpectComparesAndSwaps(ports_.config.servers[0].ToString());
}

TEST_F(Coordinator, KeepsItsViewsThroughAKillAndItsFileToItself) {
  {
    const Program killed = Start();
    ASSERT_OK(Access(ViewAt(1, 4)));
    Program rival = Start(1);
    EXPECT_EQ(rival.Wait(), 1);
    EXPECT_THAT(rival.errors(), HasSubstr("another coordinator is using it"));
  }
  const Program again = Start();
  EXPECT_EQ(Must(Access(std::nullopt)), ViewAt(1, 4));
}

TEST_F(Coordinator, OpensFormatOneAndRefusesWhatItCannotTrust) {
  const std::string good = Must(ReadFile(ROWFLEET_SOURCE_DIR "/tests/data/coordinator_state_1"));
  std::string flipped = good;
  flipped[good.size() - 12] ^= 1;
  for (const auto& [bytes, words] :
       std::map<std::string, std::string>{{flipped, "damaged"},
                                          {good.substr(0, good.size() - 1), "damaged"},
                                          {good.substr(0, 30), "damaged"},
                                          {"rowfleet coordinator state 2\n", "format \"2\""},
                                          {"my notes", "no coordinator's"}}) {
    folder_.Write("state", bytes);
    Program refusing = Start();
    EXPECT_EQ(refusing.Wait(), 1);
    EXPECT_THAT(refusing.errors(), HasSubstr(words));
    EXPECT_EQ(Must(ReadFile(state_)), bytes);
  }
  folder_.Write("state", good);
  const Program coordinator = Start();
  EXPECT_EQ(Must(Access(std::nullopt)), ViewAt(1, 4));
}

TEST(Etcd, ComparesAndSwapsThroughAnyEndpointThatAnswers) {
  const TestEtcd etcd(1);
  const LoopbackFleet closed = Must(LoopbackFleet::Reserve(1));
  ExpectComparesAndSwaps(Cat("etcd://", closed.config.servers[0].ToString(), ",",
                             etcd.address().substr(7), "/my fleets/a"));
}

TEST(ViewStoreAddress, HasOneFormAndNamesWhatIsWrong) {
  const auto canonical = [](const char* text) {
    return Must(ViewStoreAddress::Parse(text)).ToString();
  };
  EXPECT_EQ(canonical("Node3:7"), "node3:7");
  EXPECT_EQ(canonical("etcd://b,[::1]:5,a/"), "etcd://[::1]:5,a:2379,b:2379/rowfleet");
  EXPECT_EQ(canonical("etcd://a/x/y/"), "etcd://a:2379/x/y");
  EXPECT_ERROR(ViewStoreAddress::Parse("node3"), kInvalidArgument, "neither HOST:PORT nor etcd://");
  EXPECT_ERROR(ViewStoreAddress::Parse("http://a:2379"), kInvalidArgument, "neither");
  EXPECT_ERROR(ViewStoreAddress::Parse("etcd://a,etcd://b"), kInvalidArgument, "etcd:// once");
  EXPECT_ERROR(ViewStoreAddress::Parse("etcd://a,"), kInvalidArgument, "not a host name");
}

}  // namespace
}  // namespace rowfleet
