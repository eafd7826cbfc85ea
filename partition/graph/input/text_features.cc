#include "partition/graph/input/text_features.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <map>

#include "partition/graph/input/column_roles.h"

namespace rowfleet {
namespace {

// A cell's value. An integer keeps all its 64 bits.
struct CellValue {
  double number = 0;
  std::optional<int64_t> integer = {};
};

CellValue OfInteger(int64_t integer) { return {static_cast<double>(integer), integer}; }

CellValue OfNumber(double number) {
  const bool is_whole = std::abs(number) < 0x1p53 && number == std::floor(number);
  return is_whole ? OfInteger(static_cast<int64_t>(number)) : CellValue{number};
}

// One feature. It sees all rows once to choose its dtype, and again to write them.
class FeatureBuilder {
 public:
  FeatureBuilder(const TextFeatures& request, const ColumnGroup& group, std::optional<double> fill)
      : request_(request),
        group_(group),
        kind_(request.text.KindOf(group.columns[0])),
        fill_(kind_ == CellKind::kText || (kind_ == CellKind::kBool && !fill)
                  ? OfInteger(kind_ == CellKind::kText ? -1 : 0)
                  : OfNumber(fill.value_or(std::numeric_limits<double>::quiet_NaN()))) {}

  absl::Status Inspect(Cells cells) {
    for (const size_t column : group_.columns) {
      const std::string_view cell = CellAt(cells, column);
      if (kind_ == CellKind::kText && !IsAbsent(cell) && !classes_.contains(cell))
        classes_.emplace(cell, 0);
      missing_ += IsAbsent(cell) ? 1 : 0;
      RF_ASSIGN_OR_RETURN(const CellValue value, Parse(cell, column));
      all_integers_ &= value.integer.has_value();
      fits_float32_ &= std::abs(value.number) <= 0x1p24 || !std::isfinite(value.number);
    }
    return absl::OkStatus();
  }

  absl::Status Begin(int64_t absent_rows, Scratch& scratch) {
    missing_ += absent_rows * std::ssize(group_.columns);
    all_integers_ &= absent_rows == 0 || fill_.integer.has_value();
    StoredTensor& tensor = feature_.tensor;
    tensor.shape = {request_.rows};
    tensor.dtype = fits_float32_ ? DType::kFloat32 : DType::kFloat64;
    if (group_.columns.size() > 1) {
      tensor.shape.push_back(std::ssize(group_.columns));
    } else if (all_integers_ && !is_weight_like()) {
      const bool fill_is_bool = missing_ == 0 || fill_.number == 0 || fill_.number == 1;
      tensor.dtype = kind_ == CellKind::kBool && fill_is_bool ? DType::kBool : DType::kInt64;
    }
    feature_.name = group_.name;
    for (auto& [text, number] : classes_) {
      number = std::ssize(feature_.classes);
      feature_.classes.push_back(text);
    }
    tensor.path = scratch.NewPath(request_.path);
    RF_ASSIGN_OR_RETURN(file_, OutputFile::Create(tensor.path));
    return absl::OkStatus();
  }

  // With no cells, the row is filled.
  absl::Status Write(int64_t row, Cells cells) {
    const size_t row_bytes = feature_.tensor.row_bytes();
    if (row * row_bytes != offset_ + pending_.size() || pending_.size() >= 1 << 16) {
      RF_RETURN_IF_ERROR(Flush());
      offset_ = row * row_bytes;
    }
    for (const size_t column : group_.columns) {
      RF_ASSIGN_OR_RETURN(const CellValue value, Parse(CellAt(cells, column), column));
      const DType dtype = feature_.tensor.dtype;
      if (dtype == DType::kInt64) Append(value.integer.value_or(0));
      if (dtype == DType::kBool) Append(value.number != 0);
      if (dtype == DType::kFloat32) Append(static_cast<float>(value.number));
      if (dtype == DType::kFloat64) Append(value.number);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Feature> Finish(PartitionJob& job) {
    RF_RETURN_IF_ERROR(Flush());
    RF_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(feature_.tensor.path));
    RF_RETURN_IF_ERROR(feature_.tensor.PlaceIn(file).status());
    const std::vector<size_t>& columns = group_.columns;
    const bool can_choose_fill = kind_ != CellKind::kText && !job.options.fill;
    job.Note(
        request_.path, Quote(feature_.name), " is ", NameOf(feature_.tensor.dtype), " ",
        FormatShape(feature_.tensor.shape), " from ", request_.text.Describe(columns[0]),
        columns.size() > 1 ? Cat(" to ", request_.text.Describe(columns.back())) : "",
        kind_ == CellKind::kText ? Cat(", as ", DescribeClasses()) : "",
        kind_ == CellKind::kTime ? ", as seconds since 1970" : "",
        missing_ == 0 ? "" : Cat(", with ", fill_.number, " for ", missing_, " missing values"),
        missing_ > 0 && can_choose_fill ? "; --fill chooses another" : "");
    return std::move(feature_);
  }

 private:
  std::string DescribeClasses() const {
    constexpr size_t kMostShown = 12;
    std::string text = Cat(classes_.size(), " classes");
    for (size_t i = 0; i < classes_.size() && classes_.size() <= kMostShown; ++i)
      text += Cat(i == 0 ? ": " : ", ", Quote(feature_.classes[i]));
    return text;
  }

  // "None" and "NA" may be classes.
  bool IsAbsent(std::string_view cell) const {
    return kind_ == CellKind::kText ? cell.empty() : IsMissing(cell);
  }

  // Weights, and numbers that are written as "4.0", stay floats even if all are whole.
  bool is_weight_like() const {
    const size_t column = group_.columns[0];
    const auto has_point = [&](const DelimitedFile::Row& row) {
      return column < row.size() && row[column].find_first_of(".,") != std::string::npos;
    };
    return kind_ == CellKind::kNumber &&
           (RoleOfColumn(request_.text.NameOf(column)) == ColumnRole::kWeight ||
            std::ranges::any_of(request_.text.sample(), has_point));
  }

  absl::StatusOr<CellValue> Parse(std::string_view cell, size_t column) const {
    if (IsAbsent(cell)) return fill_;
    if (kind_ == CellKind::kText) return OfInteger(classes_.find(cell)->second);
    if (kind_ == CellKind::kTime) {
      if (const std::optional<int64_t> seconds = ParseCellTime(cell)) return OfInteger(*seconds);
      return InvalidArgument(Quote(cell), " in ", request_.text.Describe(column), " is not a date");
    }
    if (const std::optional<int64_t> integer = ParseInteger(cell)) return OfInteger(*integer);
    if (const std::optional<double> number = ParseCellNumber(cell)) return OfNumber(*number);
    if (const std::optional<bool> flag = ParseCellBool(cell)) return OfInteger(*flag ? 1 : 0);
    if (IsAnyOf(cell, {"inf", "-inf", "Inf", "-Inf"}))
      return CellValue{cell[0] == '-' ? -HUGE_VAL : HUGE_VAL};
    return InvalidArgument(Quote(cell), " in ", request_.text.Describe(column), " is not a number",
                           cell.find(',') == std::string_view::npos
                               ? ""
                               : "; its comma could mark thousands or decimals, so write a point");
  }

  template <typename T>
  void Append(T value) {
    pending_.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }

  absl::Status Flush() {
    const std::string bytes = std::exchange(pending_, {});
    return file_ ? file_->WriteAt(offset_, std::as_bytes(std::span(bytes))) : absl::OkStatus();
  }

  const TextFeatures& request_;
  const ColumnGroup& group_;
  const CellKind kind_;
  const CellValue fill_;

  std::map<std::string, int64_t, std::less<>> classes_;
  int64_t missing_ = 0;
  bool all_integers_ = true;
  bool fits_float32_ = true;

  Feature feature_;
  std::optional<OutputFile> file_;
  std::string pending_;
  size_t offset_ = 0;  // Of `pending_` in the file.
};

}  // namespace

absl::StatusOr<std::vector<Feature>> TextFeatures::Convert(PartitionJob& job) const {
  std::vector<FeatureBuilder> builders;
  builders.reserve(groups.size());
  for (const ColumnGroup& group : groups) builders.emplace_back(*this, group, job.options.fill);
  const OnProgress on_progress = job.BeginStep("reading the features");
  const auto inspect = [&](Cells cells) {
    // Only a separator can mark a last cell as empty. Without one, the line has been cut short.
    const bool is_long = cells.size() > text.width() && !cells[text.width()].empty();
    if (row_of || groups.back().columns.back() + 1 == text.width()) {
      if (is_long || cells.size() < groups.back().columns.back())
        return InvalidArgument("it has ", cells.size(), " cells, and most lines have ",
                               text.width());
    }
    for (FeatureBuilder& builder : builders) RF_RETURN_IF_ERROR(builder.Inspect(cells));
    return absl::OkStatus();
  };
  RF_ASSIGN_OR_RETURN(const int64_t listed,
                      text.ForEachRow(inspect, [&](double done) { on_progress(done / 2); }));
  for (FeatureBuilder& builder : builders)
    RF_RETURN_IF_ERROR(builder.Begin(std::max<int64_t>(rows - listed, 0), job.scratch));

  std::vector<bool> written(rows);
  const auto write = [&](int64_t row, Cells cells) {
    if (row >= rows) return Aborted("it has changed since it was opened");
    if (written[row]) return InvalidArgument("its node has a row already, further up");
    written[row] = true;
    for (FeatureBuilder& builder : builders) RF_RETURN_IF_ERROR(builder.Write(row, cells));
    return absl::OkStatus();
  };
  int64_t next = 0;
  const auto write_line = [&](Cells cells) {
    RF_ASSIGN_OR_RETURN(const int64_t row, row_of ? row_of(cells) : next++);
    return write(row, cells);
  };
  RF_RETURN_IF_ERROR(
      text.ForEachRow(write_line, [&](double done) { on_progress(0.5 + done / 2); }).status());
  for (int64_t row = 0; row < rows; ++row) {
    if (!written[row]) RF_RETURN_IF_ERROR(write(row, {}));
  }
  std::vector<Feature> features;
  for (FeatureBuilder& builder : builders) {
    RF_ASSIGN_OR_RETURN(features.emplace_back(), builder.Finish(job));
  }
  return features;
}

}  // namespace rowfleet
