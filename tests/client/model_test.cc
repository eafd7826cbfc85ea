// Random operations against a simple in-memory model.
#include <cmath>
#include <cstring>
#include <random>

#include "tests/support/test_fleet.h"

namespace rowfleet {
namespace {

// It shares no code with the kernels. Bool is modelled as uint8_t, which a std::vector can hold.
template <typename T>
class Model {
 public:
  using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
  using Values = std::vector<Stored>;
  using Number = std::conditional_t<std::is_integral_v<T>, int64_t,
                                    std::conditional_t<std::is_same_v<T, double>, double, float>>;

  static Stored Store(Number number) { return static_cast<Stored>(static_cast<T>(number)); }

  Model(size_t rows, size_t width) : width_(width), rows_(rows * width, Store(0)) {}

  void SetHandler(const std::string& name) {
    if (name != handler_) sums_.assign(rows_.size(), 0);
    handler_ = name;
  }

  void Push(const IdList& ids, const Values& values) { Apply(handler_, ids, values); }
  void Assign(const IdList& ids, const Values& values) { Apply("assign", ids, values); }

  Values Pull(const IdList& ids) const {
    Values out;
    for (const int64_t id : ids)
      out.insert(out.end(), &rows_[id * width_], &rows_[id * width_] + width_);
    return out;
  }

  int64_t CountNonzero() const {
    return std::ranges::count_if(rows_,
                                 [](Stored value) { return static_cast<Number>(value) != 0; });
  }

 private:
  void Apply(const std::string& handler, const IdList& ids, const Values& values) {
    std::map<size_t, Number> gradients;
    for (size_t i = 0; i < values.size(); ++i) {
      const size_t at = ids[i / width_] * width_ + i % width_;
      const auto row = static_cast<Number>(rows_[at]);
      const auto value = static_cast<Number>(values[i]);
      if (handler == "assign") rows_[at] = values[i];
      if (handler == "add") rows_[at] = Store(row + value);
      if (handler == "min") rows_[at] = Store(std::min(row, value));
      if (handler == "max") rows_[at] = Store(std::max(row, value));
      if (handler == "adagrad") gradients[at] += value;
    }
    if constexpr (!std::is_integral_v<T>) {
      for (const auto& [at, gradient] : gradients) {
        sums_[at] += gradient * gradient;
        const Number step = gradient / (std::sqrt(sums_[at]) + static_cast<Number>(1e-10));
        rows_[at] = Store(static_cast<Number>(rows_[at]) - static_cast<Number>(0.01) * step);
      }
    }
  }

  size_t width_;
  Values rows_;
  std::vector<Number> sums_;
  std::string handler_ = "assign";
};

template <typename T>
class Scenario {
  using Values = typename Model<T>::Values;

 public:
  Scenario(const Client& client, const Table& table, std::mt19937& random)
      : client_(client),
        table_(table),
        random_(random),
        model_(table.rows(), table.row_elements()) {}

  void Step() {
    IdList ids(random_() % 4 == 0 ? random_() % 3 : random_() % 150);
    const uint32_t spread = random_() % 3 == 0 ? 3 : table_.rows();
    for (int64_t& id : ids) id = static_cast<int64_t>(random_() % spread);
    if (random_() % 4 == 0) std::ranges::sort(ids);
    Values values(ids.size() * table_.row_elements());
    for (auto& value : values) {
      const auto number =
          static_cast<typename Model<T>::Number>(static_cast<int>(random_() % 200) - 100);
      value = Model<T>::Store(number / 7);
    }
    Values out(values.size());
    Shape shape = table_.shape();
    shape[0] = std::ssize(ids);
    Call(ids, values, out, TensorView(values.data(), table_.dtype(), shape),
         MutableTensorView(out.data(), table_.dtype(), shape));
  }

 private:
  void Call(const IdList& ids, const Values& values, const Values& out, const TensorView& from,
            const MutableTensorView& to) {
    const Values before = model_.Pull(ids);
    switch (random_() % 8) {
      case 0: {
        constexpr std::array kHandlers = {"assign", "add", "min", "max", "adagrad"};
        const std::string handler = kHandlers[random_() % (std::is_integral_v<T> ? 4 : 5)];
        ASSERT_OK(table_.SetPushHandler({handler}));
        return model_.SetHandler(handler);
      }
      case 1:
        ASSERT_OK(table_.Assign(ids, from));
        return model_.Assign(ids, values);
      case 2:
        ASSERT_EQ(Must(table_.CountNonzero()), model_.CountNonzero());
        ASSERT_OK(table_.Read(ids, to));
        ASSERT_TRUE(out == before);
        return;
      case 3:
        ASSERT_OK(client_.Run(Batch().Pull(table_, ids, to).Push(table_, ids, from)));
        model_.Push(ids, values);
        ASSERT_TRUE(out == before);
        return;
      case 4:
        ASSERT_OK(client_.RunAsync(Batch().Push(table_, ids, from).Pull(table_, ids, to)).Wait());
        break;
      case 5:
        table_.PushAsync(ids, from);
        ASSERT_OK(table_.Pull(ids, to));
        break;
      default:
        ASSERT_OK(table_.Push(ids, from));
        ASSERT_OK(table_.PullAsync(ids, to).Wait());
    }
    model_.Push(ids, values);
    ASSERT_TRUE(out == model_.Pull(ids));
  }

  const Client& client_;
  const Table& table_;
  std::mt19937& random_;
  Model<T> model_;
};

class RandomOperations : public ::testing::TestWithParam<Path> {};

TEST_P(RandomOperations, AgreeWithAModelToTheBit) {
  const TestFleet fleet({.partitions = 3});
  std::mt19937 random(static_cast<int>(GetParam()));
  IdList owners(97);
  for (int64_t& owner : owners) owner = static_cast<int64_t>(random() % 3);
  ASSERT_OK(fleet.Connect().RegisterBook(Must(PartitionBook::FromMaps(3, owners))));
  const std::vector<Shape> shapes = {{97}, {97, 3}, {97, 2, 35}};
  const std::vector<std::string> policies = {"range", "interleaved", "node"};
  // The smallest chunk is shorter than most rows.
  for (const size_t chunk_bytes : {64, 1000, 512 << 10}) {
    const Client client =
        fleet.Connect({.same_host = GetParam() == Path::kSameHost, .chunk_bytes = chunk_bytes});
    for (const DType dtype : kAllDTypes) {
      const TableSpec spec{"t", dtype, shapes[random() % 3], policies[random() % 3]};
      SCOPED_TRACE(
          Cat(NameOf(dtype), FormatShape(spec.shape), spec.policy, " chunk ", chunk_bytes));
      const Table table = Must(client.CreateTable(spec, IfExists::kReplace));
      VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
        Scenario<T> scenario(client, table, random);
        for (int step = 0; step < (kSanitized ? 12 : 30) && !HasFailure(); ++step) scenario.Step();
      });
    }
    EXPECT_TRUE(GetParam() == Path::kSameHost || MappedShards() == 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Paths, RandomOperations,
                         ::testing::Values(Path::kNetwork, Path::kSameHost));

Floats TrainOn(int partitions, const std::string& policy, size_t chunk_bytes, int threads) {
  const TestFleet fleet({.partitions = partitions, .flags = {Cat("--threads=", threads)}});
  const Client client = fleet.Connect({.chunk_bytes = chunk_bytes});
  const Table table = Must(client.CreateTable({.name = "t",
                                               .shape = {3000, 100},
                                               .policy = policy,
                                               .initializer = Normal{0, 1, 5},
                                               .push_handler = {"adagrad", {}, Repeats::kMean}}));
  std::mt19937 random(3);
  IdList ids(8000);
  for (int64_t& id : ids) id = static_cast<int64_t>(random() % 2000);
  Floats gradients(ids.size() * 100);
  for (float& gradient : gradients) gradient = std::normal_distribution<float>()(random);
  EXPECT_OK(table.Push(ids, gradients));
  EXPECT_OK(table.Push(ids, Must(table.Pull<float>(ids))));
  return Must(table.Pull<float>(Iota(3000)));
}

TEST(Reproducibility, TheBitsDoNotDependOnPartitionsPolicyChunksOrThreads) {
  const Floats expected = TrainOn(1, "range", 4 << 20, 1);
  EXPECT_NE(expected.front(), expected.back());
  EXPECT_TRUE(TrainOn(2, "interleaved", 4 << 20, 3) == expected);
  EXPECT_TRUE(TrainOn(3, "range", 5000, 2) == expected);
}

}  // namespace
}  // namespace rowfleet
