#include <random>

#include "absl/strings/escaping.h"
#include "tensor/files/dgl_tensors.h"
#include "tests/support/files.h"

namespace rowfleet {
namespace {

class TensorFiles : public ::testing::Test {
 protected:
  absl::StatusOr<std::vector<StoredTensor>> Find(const std::string& bytes,
                                                 const std::string& name = "") {
    return FindTensors(folder_.Write("t", bytes), name);
  }

  absl::StatusOr<std::vector<StoredTensor>> FindDgl(const std::string& bytes) {
    return FindDglTensors(folder_.Write("t", bytes));
  }

  const TempDir folder_;
  // {"_N/x": float32 [[1], [2]]}
  const std::string dgl_ = absl::HexStringToBytes(
      "3f44a23fbe9f5add010000000000000001000000000000000400000000000000"
      "5f4e2f783fa1b496f0405edd0000000000000000010000000000000002000000"
      "022001000200000000000000010000000000000008000000000000000000803f00000040");
  const std::string safetensors_ = Safetensors(
      R"({"__metadata__":{"a":"b"},"x":{"dtype":"I16","shape":[2,1],"data_offsets":[1,5]},)"
      R"("odd":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[0,1]}})",
      "?" + RawBytes<int16_t>({7, -8}));
};

TEST_F(TensorFiles, DglsBytesAreReadAndWritten) {
  const StoredTensor tensor = Must(FindDgl(dgl_)).at(0);
  EXPECT_EQ(tensor.name, "_N/x");
  EXPECT_THAT(tensor.shape, ElementsAre(2, 1));
  EXPECT_THAT(ReadRows<float>(tensor, {0, 1}), ElementsAre(1, 2));
  EXPECT_EQ(
      DglFileHeader(1) + DglTensorHeader("_N/x", DType::kFloat32, {2, 1}) + RawBytes<float>({1, 2}),
      dgl_);
  for (const DType dtype : kAllDTypes) {
    EXPECT_EQ(Must(FindDgl(DglFileHeader(1) + DglTensorHeader("x", dtype, {0})))[0].dtype,
              dtype == DType::kBool ? DType::kUint8 : dtype);
  }
}

TEST_F(TensorFiles, ASafetensorIsChosenByName) {
  EXPECT_THAT(ReadRows<int16_t>(Must(Find(safetensors_, "x")).at(0), {0, 1}), ElementsAre(7, -8));
  EXPECT_ERROR(Find(safetensors_), kInvalidArgument, "odd: no table has the dtype \"F8_E4M3\"");
  EXPECT_ERROR(Find(safetensors_, "X1"), kNotFound, "the nearest is \"x\"");
  EXPECT_ERROR(Find(With(safetensors_, "[1,5]", "[0,5]"), "x"), kInvalidArgument, "takes 4 bytes");
}

TEST_F(TensorFiles, NumPysOtherOrdersGiveTheSameRows) {
  // Element (i, j, k) is 100 i + 10 j + k.
  const std::string columns =
      Npy<int16_t>({0, 100, 10, 110, 20, 120, 1, 101, 11, 111, 21, 121}, {2, 3, 2});
  EXPECT_THAT(ReadRows<int16_t>(Must(Find(With(columns, "False", "True ")))[0], {1}),
              ElementsAre(100, 101, 110, 111, 120, 121));
  EXPECT_THAT(ReadRows<int16_t>(Must(Find(With(Npy<int16_t>({0x0102}, {1}), "<", ">")))[0], {0}),
              ElementsAre(0x0201));
  EXPECT_THAT(ReadRows<uint8_t>(Must(Find(With(Npy<uint8_t>({0, 9}, {2}), "u1", "b1")))[0], {0, 1}),
              ElementsAre(0, 1));
}

TEST_F(TensorFiles, AnyRisingIdsAreGathered) {
  constexpr int64_t kRows = 300'000;
  const StoredTensor tensor = Must(Find(Npy(Iota(kRows), {kRows})))[0];
  std::mt19937 random(1);
  for (const int longest_step : {0, 3, 3000}) {
    IdList ids;
    for (int64_t id = 0; id < kRows; id += longest_step == 0 ? 1 : random() % longest_step)
      ids.push_back(id);
    EXPECT_EQ(ReadRows<int64_t>(tensor, ids), ids);
  }
  folder_.Write("t", Npy(Iota(kRows + 1), {kRows + 1}));
  int64_t row = 0;
  EXPECT_ERROR(tensor.ReadRows(IdList{0}, reinterpret_cast<std::byte*>(&row)), kAborted, "changed");
}

TEST_F(TensorFiles, AFileThatIsCutAnywhereIsRefusedByName) {
  const std::string npy = Npy<float>({1, 2}, {2});
  const std::string path = folder_.Path("t");
  for (size_t size = 0; size < npy.size(); ++size)
    EXPECT_ERROR(Find(npy.substr(0, size)), kInvalidArgument, path);
  for (size_t size = 0; size < dgl_.size(); ++size) {
    EXPECT_ERROR(FindDgl(dgl_.substr(0, size)), kInvalidArgument,
                 Cat(path, "\" is cut short: it ends at byte ", size));
  }
  for (size_t size = 0; size < safetensors_.size(); ++size) {
    EXPECT_ERROR(Find(safetensors_.substr(0, size), "x"), kInvalidArgument, path);
  }
}

TEST_F(TensorFiles, NoDamagedByteMakesATensorReachPastItsFile) {
  int refused = 0;
  for (const std::string& whole : {dgl_, safetensors_, Npy<float>({1, 2}, {2, 1})}) {
    for (size_t at = 0; at < whole.size(); ++at) {
      for (const char byte : {'\x7f', '\xff', '9'}) {
        const std::string bytes = std::string(whole).replace(at, 1, 1, byte);
        const auto tensors = whole == dgl_ ? FindDgl(bytes) : Find(bytes, "x");
        refused += tensors.ok() ? 0 : 1;
        if (!tensors.ok()) continue;
        const StoredTensor& tensor = tensors->at(0);
        EXPECT_LE(tensor.offset + Must(ByteSize(tensor.dtype, tensor.shape)), bytes.size());
      }
    }
  }
  EXPECT_GT(refused, 500);
}

TEST_F(TensorFiles, AWrongFileIsToldForWhatItIs) {
  EXPECT_ERROR(Find("PK\3\4 and so on"), kInvalidArgument, "as a .npz or .pt file does");
  EXPECT_ERROR(Find(With(Npy<int32_t>({1}, {1}), "i4", "U1")), kInvalidArgument, "type \"U1\"");
  EXPECT_ERROR(Find(NpyHeader(DType::kInt64, {1LL << 40, 1LL << 40})), kInvalidArgument, "2^63");
  EXPECT_ERROR(FindDgl(absl::HexStringToBytes("3fa1b446f04f2edd") + dgl_), kInvalidArgument,
               "holds a graph");
  EXPECT_ERROR(FindDgl(dgl_ + "x"), kInvalidArgument, "end at byte 100 of 101");
}

}  // namespace
}  // namespace rowfleet
