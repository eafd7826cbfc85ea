// Every kernel that touches a table runs on one stream, so a pull sees whole rows and every earlier
// push. Copies and sorts run on their workspace's streams. An update returns once it is queued, so
// its kernels overlap the next call's copies.
#include "kernels/gpu/gpu_device.h"

#include <deque>
#include <numeric>

#include "base/mutex.h"
#include "base/status.h"
#include "kernels/gpu/update_plan.h"
#include "kernels/gpu/warm_up.h"

namespace rowfleet {
namespace {

using gpu::Workspace;

constexpr int kWorkspaces = 4;

class GpuDevice final : public Device {
 public:
  GpuDevice(std::unique_ptr<gpu::Runtime> runtime,
            std::deque<std::unique_ptr<Workspace>> workspaces, size_t staging_bytes)
      : runtime_(std::move(runtime)),
        staging_bytes_(staging_bytes),
        tables_(runtime_->NewStream()),
        idle_(std::move(workspaces)) {}

  std::string name() const override { return runtime_->name(); }

  absl::StatusOr<std::shared_ptr<std::byte>> Allocate(size_t bytes) override {
    RF_ASSIGN_OR_RETURN(std::shared_ptr<std::byte> memory,
                        runtime_->Allocate(gpu::Runtime::Memory::kGpu, bytes));
    const Borrowed workspace = Borrow();
    workspace->stream().Zero(memory.get(), bytes);
    workspace->stream().Finish();
    RF_RETURN_IF_ERROR(runtime_->status());
    return memory;
  }

  absl::Status Fill(const RowArray& target, const std::byte* rows) override {
    const Borrowed workspace = Borrow();
    workspace->Upload({&rows, 1}, target.rows * target.row_bytes(), target.data);
    workspace->stream().Finish();
    return runtime_->status();
  }

  absl::Status Copy(const std::byte* from, size_t bytes, std::byte* to) override {
    MutexLock lock(tables_mutex_);
    tables_->Copy(from, bytes, to);
    tables_->Finish();
    return runtime_->status();
  }

  absl::Status Apply(const Update& update) override {
    if (update.rows.empty()) return runtime_->status();
    const size_t count = update.rows.size();
    const Borrowed workspace = Borrow();
    RF_ASSIGN_OR_RETURN(const LocalRow* rows, workspace->Upload(update.rows));
    RF_ASSIGN_OR_RETURN(std::byte* const values,
                        workspace->Take(count * update.target.row_bytes()));
    RF_ASSIGN_OR_RETURN(const std::vector<gpu::Launch> launches,
                        gpu::PlanUpdate(update, rows, values, count, *workspace));
    workspace->Upload(update.values, update.target.row_bytes(), values);
    RunOnTables(launches, *workspace);
    return runtime_->status();
  }

  absl::Status Fetch(const Lookup& lookup) override {
    if (lookup.out_rows() == 0) return runtime_->status();
    const size_t bytes = lookup.out_rows() * lookup.out_row_bytes();
    const RowArray& source = lookup.source;
    const Borrowed workspace = Borrow();
    RF_ASSIGN_OR_RETURN(const LocalRow* rows, workspace->Upload(lookup.rows));
    RF_ASSIGN_OR_RETURN(std::byte* const out, workspace->Take(bytes));
    gpu::Launch launch =
        gpu::GatherLaunch{source.data, source.row_bytes(), rows, lookup.rows.size(), out};
    if (!lookup.is_gather()) {
      RF_ASSIGN_OR_RETURN(const Position* bag_ends, workspace->Upload(lookup.bag_ends));
      RF_ASSIGN_OR_RETURN(const float* weights, workspace->Upload(lookup.weights));
      launch = gpu::LookupLaunch{source.data,
                                 source.dtype,
                                 source.row_elements,
                                 rows,
                                 lookup.out_rows(),
                                 bag_ends,
                                 weights,
                                 lookup.out_dtype,
                                 out,
                                 lookup.program == nullptr ? Bytecode() : *lookup.program};
    }
    RunOnTables({&launch, 1}, *workspace);
    return workspace->Download(out, bytes, lookup.out);
  }

  absl::StatusOr<int64_t> CountNonzero(const RowArray& source) override {
    const size_t elements = source.rows * source.row_elements;
    std::vector<int64_t> counts(std::clamp<size_t>(elements / 256, 1, 1 << 16));
    const Borrowed workspace = Borrow();
    RF_ASSIGN_OR_RETURN(int64_t* const out, workspace->Take<int64_t>(counts.size()));
    const gpu::Launch launch =
        gpu::CountLaunch{source.data, source.dtype, elements, counts.size(), out};
    RunOnTables({&launch, 1}, *workspace);
    RF_RETURN_IF_ERROR(workspace->Download(reinterpret_cast<std::byte*>(out),
                                           counts.size() * sizeof(int64_t),
                                           reinterpret_cast<std::byte*>(counts.data())));
    return std::accumulate(counts.begin(), counts.end(), int64_t{0});
  }

  absl::Status Reduce(const Reduction& reduction) override {
    const size_t element_bytes = SizeOf(reduction.dtype);
    const size_t step = 16 * std::max<size_t>(1, staging_bytes_ / element_bytes / 4);
    std::vector<const std::byte*> inputs(reduction.inputs.begin(), reduction.inputs.end());
    for (size_t first = 0; first < reduction.elements; first += step) {
      const size_t elements = std::min(step, reduction.elements - first);
      const size_t bytes = elements * element_bytes;
      const Borrowed workspace = Borrow();
      RF_ASSIGN_OR_RETURN(const double* weights, workspace->Upload(reduction.weights));
      RF_ASSIGN_OR_RETURN(std::byte* const joined, workspace->Take(inputs.size() * bytes));
      RF_ASSIGN_OR_RETURN(std::byte* const out, workspace->Take(bytes));
      workspace->Upload(inputs, bytes, joined);
      workspace->stream().Run(gpu::ReduceLaunch{reduction.op, reduction.dtype, elements,
                                                inputs.size(), joined, weights, reduction.divisor,
                                                out});
      RF_RETURN_IF_ERROR(workspace->Download(out, bytes, reduction.out + first * element_bytes));
      for (const std::byte*& input : inputs) input += bytes;
    }
    return absl::OkStatus();
  }

 private:
  struct GiveBack {
    void operator()(Workspace* workspace) const {
      workspace->Trim();
      MutexLock lock(device->idle_mutex_);
      device->idle_.emplace_back(workspace);
      device->workspace_freed_.NotifyOne();
    }

    GpuDevice* device;
  };
  using Borrowed = std::unique_ptr<Workspace, GiveBack>;

  // The one that has been idle longest, as its kernels are the likeliest to have ended.
  Borrowed Borrow() {
    Borrowed workspace(nullptr, GiveBack{this});
    {
      MutexLock lock(idle_mutex_);
      while (idle_.empty()) workspace_freed_.Wait(idle_mutex_);
      workspace.reset(idle_.front().release());
      idle_.pop_front();
    }
    workspace->Reset();
    return workspace;
  }

  // As if they ran on the workspace's stream.
  void RunOnTables(std::span<const gpu::Launch> launches, Workspace& workspace) {
    MutexLock lock(tables_mutex_);
    tables_->Follow(workspace.stream());
    for (const gpu::Launch& launch : launches) tables_->Run(launch);
    workspace.stream().Follow(*tables_);
  }

  const std::unique_ptr<gpu::Runtime> runtime_;
  const size_t staging_bytes_;

  Mutex tables_mutex_;
  const std::unique_ptr<gpu::Stream> tables_ ABSL_PT_GUARDED_BY(tables_mutex_);

  Mutex idle_mutex_;
  CondVar workspace_freed_;
  std::deque<std::unique_ptr<Workspace>> idle_ ABSL_GUARDED_BY(idle_mutex_);
};

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> MakeGpuDevice(std::unique_ptr<gpu::Runtime> runtime,
                                                      size_t staging_bytes) {
  std::deque<std::unique_ptr<Workspace>> workspaces(kWorkspaces);
  for (std::unique_ptr<Workspace>& workspace : workspaces) {
    RF_ASSIGN_OR_RETURN(workspace, Workspace::Create(*runtime, staging_bytes));
  }
  RF_RETURN_IF_ERROR(gpu::WarmUp(*workspaces.front()));
  return std::make_unique<GpuDevice>(std::move(runtime), std::move(workspaces), staging_bytes);
}

}  // namespace rowfleet
