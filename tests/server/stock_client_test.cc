// The server as a client written from protos/ sees it: gRPC's own stubs, and none of our code.
#include <grpcpp/channel.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <random>

#include "collective/protocol.h"
#include "net/wire/protocol.h"
#include "net/wire/rows_codec.h"
#include "rowfleet/v1/control.grpc.pb.h"
#include "rowfleet/v1/fleet.grpc.pb.h"
#include "rowfleet/v1/rows.grpc.pb.h"
#include "server/replication/transport/message_codec.h"
#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

using v1::RowsRequest;

template <typename T>
std::string BytesOf(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::shared_ptr<grpc::Channel> Dial(const Address& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel("ipv4:" + address.ToString(), grpc::InsecureChannelCredentials(),
                                   arguments);
}

absl::Status ToStatus(const grpc::Status& status) {
  return {static_cast<StatusCode>(status.error_code()), status.error_message()};
}

// Sends any bytes as the messages of any method.
absl::Status SendBytes(grpc::Channel& channel, const std::string& path,
                       const std::vector<std::string>& messages) {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kPatience);
  const grpc::internal::RpcMethod method(path.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING);
  using Factory = grpc::internal::ClientReaderWriterFactory<grpc::ByteBuffer, grpc::ByteBuffer>;
  const std::unique_ptr<grpc::ClientReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>> stream(
      Factory::Create(&channel, method, &context));
  for (const std::string& message : messages) {
    const grpc::Slice slice(message);
    stream->Write(grpc::ByteBuffer(&slice, 1));
  }
  stream->WritesDone();
  for (grpc::ByteBuffer reply; stream->Read(&reply);) {
  }
  return ToStatus(stream->Finish());
}

// Of every method that a server has.
std::vector<std::string> AllPaths() {
  std::vector<std::string> paths = {kLinkPath};
  for (const auto* message :
       {v1::Greeting::descriptor(), RowsRequest::descriptor(), v1::Join::descriptor(),
        v1::Directive::descriptor(), v1::MeetRequest::descriptor(), v1::Readings::descriptor()}) {
    const google::protobuf::ServiceDescriptor& service = *message->file()->service(0);
    for (int i = 0; i < service.method_count(); ++i) {
      paths.push_back(Cat("/", service.full_name(), "/", service.method(i)->name()));
    }
  }
  return paths;
}

class StockClient : public ::testing::Test {
 protected:
  void SetUp() override {
    grpc::ClientContext describing;
    ASSERT_OK(ToStatus(v1::Fleet::NewStub(channel_)->Describe(&describing, {}, &info_)));
    grpc::ClientContext listing;
    const auto lists = v1::Control::NewStub(channel_)->ListTables(&listing, {});
    v1::TableList list;
    ASSERT_TRUE(lists->Read(&list));
    table_id_ = list.tables(0).id();
  }

  RowsRequest Request(RowsRequest::Operation operation, const IdList& ids,
                      const Floats& rows = {}) {
    RowsRequest request;
    request.mutable_header()->set_operation(operation);
    request.mutable_header()->set_generation(info_.generation());
    request.mutable_header()->set_table_id(table_id_);
    request.set_ids(BytesOf(ids));
    request.set_rows(BytesOf(rows));
    return request;
  }

  absl::StatusOr<std::string> Exchange(const RowsRequest& request) {
    stream_->Write(request);
    std::string rows;
    do {
      if (!stream_->Read(&last_reply_)) return Unavailable("the stream has ended");
      rows += last_reply_.rows();
    } while (last_reply_.header().more());
    RF_RETURN_IF_ERROR(StatusOf(last_reply_.header()));
    return rows;
  }

  explicit StockClient(const std::string& max_memory = "1M")
      : fleet_({.flags = {"--max-memory=" + max_memory}}) {}

  TestFleet fleet_;
  Client client_ = fleet_.Connect();
  Table table_ =
      Must(client_.CreateTable({.name = "emb", .shape = {10, 2}, .push_handler = {"add"}}));
  std::shared_ptr<grpc::Channel> channel_ = Dial(fleet_.config().servers[0]);
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<RowsRequest, v1::RowsReply>> stream_ =
      v1::Rows::NewStub(channel_)->Exchange(&context_);
  v1::ServerInfo info_;
  v1::RowsReply last_reply_;
  uint64_t table_id_ = 0;
};

TEST_F(StockClient, PushesAndPulls) {
  EXPECT_EQ(info_.protocol_version(), 1);
  ASSERT_OK(Exchange(Request(RowsRequest::OPERATION_PUSH, {4, 4}, {1, 2, 3, 4})));
  RowsRequest pull = Request(RowsRequest::OPERATION_PULL, {4, 0});
  pull.mutable_header()->set_reply_bytes(3);
  EXPECT_EQ(Must(Exchange(pull)), BytesOf(Floats{4, 6, 0, 0}));
  EXPECT_EQ(Must(Exchange(Request(RowsRequest::OPERATION_PULL, {}))), "");
  EXPECT_OK(Exchange(Request(RowsRequest::OPERATION_PUSH, {})));
}

TEST_F(StockClient, ABadRequestIsAnsweredAndTheStreamGoesOn) {
  constexpr auto kPush = RowsRequest::OPERATION_PUSH;
  const auto changed = [&](const std::function<void(RowsRequest::Header&)>& change) {
    RowsRequest request = Request(kPush, {0}, {1, 1});
    change(*request.mutable_header());
    return Exchange(request);
  };
  EXPECT_ERROR(Exchange(Request(kPush, {0, -5}, {1, 1, 1, 1})), kOutOfRange, "\"emb\": id -5");
  EXPECT_ERROR(Exchange(Request(kPush, {0, 9}, {1, 1, 1, 1})), kInvalidArgument, "in partition 1");
  EXPECT_ERROR(Exchange(Request(kPush, {0, 1}, {1, 1, 1})), kInvalidArgument, "12 bytes of rows");
  RowsRequest ragged = Request(kPush, {0}, {1, 1});
  ragged.mutable_ids()->pop_back();
  EXPECT_ERROR(Exchange(ragged), kInvalidArgument, "7 bytes");
  EXPECT_ERROR(Exchange({}), kInvalidArgument, "no generation");
  EXPECT_ERROR(changed([](auto& header) { header.clear_operation(); }), kInvalidArgument,
               "operation");
  EXPECT_ERROR(changed([](auto& header) { header.set_table_id(99); }), kNotFound, "id 99");
  EXPECT_ERROR(changed([](auto& header) { header.set_generation(1); }), kDataLoss, "restarted");
  EXPECT_ERROR(changed([](auto& header) { header.set_state("sum"); }), kInvalidArgument, "state");
  EXPECT_ERROR(changed([](auto& header) { header.set_rows_dtype(v1::DTYPE_BFLOAT16); }),
               kFailedPrecondition, "narrow_pushes");
  EXPECT_ERROR(changed([](auto& header) { header.mutable_in_ring()->set_bytes(8); }),
               kInvalidArgument, "ring");
  EXPECT_ERROR(changed([](auto& header) { header.set_client_id(1); }), kAborted, "never joined");
  EXPECT_ERROR(changed([](auto& header) { header.set_acknowledged(1); }), kInvalidArgument,
               "itself");
  EXPECT_EQ(Must(table_.CountNonzero()), 0);
  EXPECT_OK(changed([](auto&) {}));
}

TEST_F(StockClient, PoolsAndIsToldTheDtypeOfACast) {
  ASSERT_OK(table_.Assign(IdList{0, 1}, Floats{1, 2, 3, 4}));
  RowsRequest pooled = Request(RowsRequest::OPERATION_PULL_POOLED, {0, 1, 1});
  EXPECT_ERROR(Exchange(pooled), kInvalidArgument, "3 ids");
  pooled.set_rows(BytesOf(std::vector<BagTerm>{{7, 1}, {7, 10}, {2, 1}}));
  EXPECT_EQ(Must(Exchange(pooled)), BytesOf(Floats{31, 42, 3, 4}));

  ASSERT_OK(table_.SetPullHandler({"float16"}));
  v1::RowsReply reply;
  ASSERT_TRUE(stream_->Write(Request(RowsRequest::OPERATION_PULL, {1})) && stream_->Read(&reply));
  EXPECT_EQ(reply.header().dtype(), v1::DTYPE_FLOAT16);
  EXPECT_EQ(reply.rows(), BytesOf(std::vector{Float16(3), Float16(4)}));
}

TEST_F(StockClient, ABadStepIsRefused) {
  const auto step = [&](const std::function<void(RowsRequest::Step&)>& change) {
    RowsRequest request = Request(RowsRequest::OPERATION_PUSH, {0}, {1, 1});
    request.mutable_header()->set_client_id(1);
    request.mutable_header()->mutable_step()->set_world_size(1);
    request.mutable_header()->mutable_step()->set_chunks(1);
    change(*request.mutable_header()->mutable_step());
    return Exchange(request);
  };
  EXPECT_ERROR(step([](auto& bad) { bad.set_rank(1); }), kInvalidArgument,
               "rank 1 and world size 1");
  EXPECT_ERROR(step([](auto& bad) { bad.set_number(-1); }), kInvalidArgument, "number is -1");
  EXPECT_ERROR(step([](auto& bad) { bad.set_chunks(0); }), kInvalidArgument, "chunk 0 is outside");
  EXPECT_ERROR(step([](auto&) {}), kAborted, "never joined");
  EXPECT_ERROR(Exchange(Request(RowsRequest::OPERATION_AWAIT_STEP, {})), kInvalidArgument,
               "client id");
  EXPECT_EQ(Must(table_.CountNonzero()), 0);
}

TEST_F(StockClient, AnEntryThatNeverEndsIsNeitherAppliedNorKept) {
  RowsRequest part = Request(RowsRequest::OPERATION_PUSH, {0}, {1, 1});
  part.mutable_header()->set_more(true);
  EXPECT_OK(SendBytes(*channel_, kExchangePath, {part.SerializeAsString()}));
  for (int i = 0; i < 2000; ++i) stream_->Write(part);
  part.mutable_header()->set_more(false);
  EXPECT_ERROR(Exchange(part), kResourceExhausted, "whole entry");
  EXPECT_EQ(Must(table_.CountNonzero()), 0);
}

TEST_F(StockClient, MalformedBytesStopNoServerAndChangeNothing) {
  std::mt19937 random(1);
  for (const std::string& path : AllPaths()) {
    EXPECT_ERROR(SendBytes(*channel_, path, {"\x0a\xff\xff\xff\xff\x0f"}), kInvalidArgument, "")
        << path;
    for (int round = 0; round < 30; ++round) {
      std::string noise(random() % 12, '\0');
      for (char& byte : noise)
        byte = static_cast<char>(random() % 2 == 0 ? random() % 64 : random());
      EXPECT_FALSE(absl::IsUnavailable(SendBytes(*channel_, path, {noise, noise}))) << path;
    }
  }
  EXPECT_ERROR(SendBytes(*channel_, kExchangePath, {std::string(17 << 20, 'x')}),
               kResourceExhausted, "");
  EXPECT_EQ(Must(table_.CountNonzero()), 0);
}

TEST_F(StockClient, CannotSpeakForServerZero) {
  v1::Directive end;
  end.set_generation(info_.generation());
  end.add_incarnations(info_.incarnation());
  end.set_version(1LL << 60);
  end.set_end(true);
  EXPECT_OK(SendBytes(*channel_, methods::kDirect.path, {end.SerializeAsString()}));
  EXPECT_TRUE(Must(client_.CreateTable({.name = "more", .shape = {2}})).Pull<float>(Iota(2)).ok());
}

TEST_F(StockClient, IsRefusedTheCallsOfKeyedTablesOnADenseOne) {
  for (const auto operation : {RowsRequest::OPERATION_CONTAINS, RowsRequest::OPERATION_ERASE}) {
    EXPECT_ERROR(Exchange(Request(operation, {0})), kInvalidArgument, "keyed");
  }
  for (const auto operation : {RowsRequest::OPERATION_COUNT_KEYS, RowsRequest::OPERATION_SCAN}) {
    EXPECT_ERROR(Exchange(Request(operation, {})), kInvalidArgument, "keyed");
  }
}

// Keys 3, 7 and INT64_MIN hash to partition 0 of 2, and key 0 to partition 1.
class KeyedStockClient : public StockClient {
 protected:
  KeyedStockClient() : StockClient("1G") {}

  void SetUp() override {
    StockClient::SetUp();
    ASSERT_OK(client_.CreateTable({.name = "ads",
                                   .shape = {0, 2},
                                   .initializer = Constant{1},
                                   .push_handler = {"add"},
                                   .keyed = KeyedOptions()}));
    ++table_id_;
    ASSERT_OK(
        Exchange(Request(RowsRequest::OPERATION_PUSH, {3, INT64_MIN, 3}, {1, 2, 3, 4, 5, 6})));
  }
};

TEST_F(KeyedStockClient, PullsFindsCountsAndErases) {
  RowsRequest pull = Request(RowsRequest::OPERATION_PULL, {INT64_MIN, 7, 3});
  pull.mutable_header()->set_reply_bytes(5);
  EXPECT_EQ(Must(Exchange(pull)), BytesOf(Floats{4, 5, 1, 1, 7, 9}));
  ASSERT_OK(Exchange(Request(RowsRequest::OPERATION_ERASE, {3, 7, 3})));
  pull.mutable_header()->set_missing_as_zeros(true);
  EXPECT_EQ(Must(Exchange(pull)), BytesOf(Floats{4, 5, 0, 0, 0, 0}));
  EXPECT_EQ(Must(Exchange(Request(RowsRequest::OPERATION_CONTAINS, {3, INT64_MIN}))),
            BytesOf(std::vector<uint8_t>{0, 1}));

  EXPECT_ERROR(Exchange(Request(RowsRequest::OPERATION_PUSH, {7, 0}, {1, 1, 1, 1})),
               kInvalidArgument, "partition 1");
  EXPECT_ERROR(Exchange(Request(RowsRequest::OPERATION_ERASE, {INT64_MIN, 0})), kInvalidArgument,
               "partition 1");
  ASSERT_OK(Exchange(Request(RowsRequest::OPERATION_COUNT_KEYS, {})));
  EXPECT_EQ(last_reply_.header().count(), 1);
}

TEST_F(KeyedStockClient, ScansInPieces) {
  RowsRequest request = Request(RowsRequest::OPERATION_SCAN, {});
  RowsRequest::Scan& scan = *request.mutable_header()->mutable_scan();
  scan.set_limit(1);
  scan.set_with_rows(true);
  std::vector<std::string> pieces;
  do {
    std::string piece = Must(Exchange(request));
    if (last_reply_.header().count() > 0) pieces.push_back(std::move(piece));
    scan.set_cursor(last_reply_.header().next_cursor());
  } while (scan.cursor() != 0);
  EXPECT_THAT(pieces,
              ::testing::UnorderedElementsAre(BytesOf(IdList{3}) + BytesOf(Floats{7, 9}),
                                              BytesOf(IdList{INT64_MIN}) + BytesOf(Floats{4, 5})));
  for (const uint64_t cursor : {uint64_t{1} << 40, UINT64_MAX}) {
    scan.set_cursor(cursor);
    EXPECT_EQ(Exchange(request).value_or(""), "");
  }
  EXPECT_OK(Exchange(Request(RowsRequest::OPERATION_PULL, {3})));
}

TEST(Token, IsCheckedOnEveryMethod) {
  const TempDir folder;
  const TestFleet fleet(
      {.flags = {"--token-file", folder.Write("token", "\xef\xbb\xbfs3cret\r\n")}});
  const Client client = fleet.Connect({.token = "s3cret"});
  const Table table = Must(client.CreateTable({.name = "t", .shape = {2}}));
  EXPECT_TRUE(Eventually([&] { return table.Pull<float>(Iota(2)).ok() && MappedShards() == 2; }));
  EXPECT_ERROR(Client::Connect(fleet.config()), kUnauthenticated, "ROWFLEET_TOKEN");
  EXPECT_ERROR(Client::Connect(fleet.config(), {.token = "guess"}), kUnauthenticated,
               "not the fleet's");
  const std::shared_ptr<grpc::Channel> channel = Dial(fleet.config().servers[0]);
  for (const std::string& path : AllPaths()) {
    EXPECT_ERROR(SendBytes(*channel, path, {""}), kUnauthenticated, "token") << path;
  }
}

}  // namespace
}  // namespace rowfleet
