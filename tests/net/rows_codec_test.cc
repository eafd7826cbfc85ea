#include "net/wire/rows_codec.h"

#include <cstring>
#include <random>

#include "tests/support/matchers.h"

namespace rowfleet {
namespace {

InFrame CutAtRandom(const std::string& bytes, std::mt19937& random) {
  InFrame frame;
  for (auto rest = std::as_bytes(std::span(bytes)); !rest.empty();) {
    frame.pieces.push_back(rest.first(std::min<size_t>(rest.size(), random() % 9)));
    rest = rest.subspan(frame.pieces.back().size());
  }
  return frame;
}

std::string Join(const Pieces& pieces) {
  std::string bytes;
  for (const auto piece : pieces)
    bytes.append(reinterpret_cast<const char*>(piece.data()), piece.size());
  return bytes;
}

v1::RowsRequest RandomRequest(std::mt19937& random) {
  v1::RowsRequest request;
  request.mutable_header()->set_table_id(random());
  request.set_ids(std::string(random() % 200, 'i'));
  request.set_rows(std::string(random() % 200, 'r'));
  return request;
}

TEST(RowsCodec, WritesWhatProtobufReads) {
  std::mt19937 random(1);
  const auto pool = std::make_shared<BufferPool>();
  for (int round = 0; round < 300; ++round) {
    const v1::RowsRequest request = RandomRequest(random);
    const RowsDraft draft =
        DraftRowsMessage(request.header(), request.ids().size(), request.rows().size(), *pool);
    request.ids().copy(reinterpret_cast<char*>(draft.ids), std::string::npos);
    request.rows().copy(reinterpret_cast<char*>(draft.rows), std::string::npos);
    v1::RowsRequest parsed;
    ASSERT_TRUE(parsed.ParseFromString(Join({draft.frame.bytes})));
    ASSERT_EQ(parsed.SerializeAsString(), request.SerializeAsString());
  }
}

// Half of the messages are damaged. Whatever both parsers take, they must read alike.
TEST(RowsCodec, ReadsAsProtobufDoesWhereverThePiecesBreak) {
  std::mt19937 random(2);
  int refused = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string bytes = RandomRequest(random).SerializeAsString() + "\x78\x05\x82\x01\x01x";
    const bool damaged = round % 2 == 1;
    if (damaged) bytes[random() % 14] = static_cast<char>(random());
    if (damaged && random() % 4 == 0) bytes.resize(random() % bytes.size());
    const InFrame frame = CutAtRandom(bytes, random);
    const absl::StatusOr<RequestView> view = ParseRequest(frame);
    ASSERT_TRUE(damaged || view.ok()) << view.status();
    refused += view.ok() ? 0 : 1;
    if (v1::RowsRequest expected; view.ok() && expected.ParseFromString(bytes)) {
      ASSERT_EQ(view->header.table_id(), expected.header().table_id());
      ASSERT_EQ(Join(view->ids), expected.ids());
      ASSERT_EQ(Join(view->rows), expected.rows());
    }
  }
  EXPECT_GT(refused, 500);
}

}  // namespace
}  // namespace rowfleet
