#include "kernels/device.h"

#include <cstring>

#include "base/status.h"
#include "kernels/gather.h"

namespace rowfleet {
namespace {

constexpr const char* kDeviceFaultPayload = "rowfleet/device-fault";

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(ThreadPool& pool) : pool_(pool) {}

  std::string name() const override { return "cpu"; }

  absl::StatusOr<std::shared_ptr<std::byte>> Allocate(size_t bytes) override {
    auto* memory = static_cast<std::byte*>(std::calloc(std::max<size_t>(bytes, 1), 1));
    if (memory == nullptr) return ResourceExhausted("the system refused ", FormatBytes(bytes));
    return std::shared_ptr<std::byte>(memory, [](std::byte* taken) { std::free(taken); });
  }

  absl::Status Fill(const RowArray& target, const std::byte* rows) override {
    std::copy_n(rows, target.rows * target.row_bytes(), target.data);
    return absl::OkStatus();
  }

  absl::Status Copy(const std::byte* from, size_t bytes, std::byte* to) override {
    std::copy_n(from, bytes, to);
    return absl::OkStatus();
  }

  absl::Status Apply(const Update& update) override {
    ApplyUpdate(update, pool_);
    return absl::OkStatus();
  }

  absl::Status Fetch(const Lookup& lookup) override {
    return LookUp(lookup, [&lookup](std::span<const LocalRow> rows, std::byte* out) {
      const bool whole = Gather(lookup.source, *lookup.versions, rows, {}, out);
      return whole ? absl::OkStatus() : Aborted("a row is being written without pause");
    });
  }

  absl::StatusOr<int64_t> CountNonzero(const RowArray& source) override {
    return rowfleet::CountNonzero(source, pool_);
  }

  absl::Status Reduce(const Reduction& reduction) override {
    rowfleet::Reduce(reduction, pool_);
    return absl::OkStatus();
  }

 private:
  ThreadPool& pool_;
};

}  // namespace

absl::Status DeviceFault(std::string_view message) {
  absl::Status status = DataLoss(message);
  status.SetPayload(kDeviceFaultPayload, {});
  return status;
}

bool IsDeviceFault(const absl::Status& status) {
  return status.GetPayload(kDeviceFaultPayload).has_value();
}

std::unique_ptr<Device> MakeCpuDevice(ThreadPool& pool) {
  return std::make_unique<CpuDevice>(pool);
}

absl::StatusOr<DeviceName> DeviceName::Parse(std::string_view text) {
  constexpr std::string_view kPrefix = "cuda:";
  constexpr int kMaxIndex = 1023;
  if (text == "cpu" || text == "cuda") return DeviceName{.gpu = text == "cuda"};
  const int64_t index =
      text.starts_with(kPrefix) ? ParseInteger(text.substr(kPrefix.size())).value_or(-1) : -1;
  if (index >= 0 && index <= kMaxIndex) return DeviceName{true, static_cast<int>(index)};
  return InvalidArgument("the device ", Quote(text), " is not cpu, cuda or cuda:N");
}

}  // namespace rowfleet
