#include "rowfleet/batch.h"

#include "client/operation/operation.h"

namespace rowfleet {

Batch::Batch() = default;
Batch::Batch(Batch&&) noexcept = default;
Batch& Batch::operator=(Batch&&) noexcept = default;
Batch::~Batch() = default;

Batch& Batch::Pull(const Table& table, Ids ids, const MutableTensorView& out) {
  operations_.push_back(Operation::Fetch(Operation::Kind::kPull, table.handle_, ids, out));
  return *this;
}

Batch& Batch::PullPooled(const Table& table, const Bags& bags, const MutableTensorView& out) {
  operations_.push_back(Operation::Pool(table.handle_, bags, out));
  return *this;
}

Batch& Batch::Push(const Table& table, Ids ids, const TensorView& values,
                   const PushOptions& options) {
  operations_.push_back(
      Operation::Send(Operation::Kind::kPush, table.handle_, ids, values, options));
  return *this;
}

Batch& Batch::Read(const Table& table, Ids ids, const MutableTensorView& out) {
  operations_.push_back(Operation::Fetch(Operation::Kind::kRead, table.handle_, ids, out));
  return *this;
}

Batch& Batch::Assign(const Table& table, Ids ids, const TensorView& values) {
  operations_.push_back(Operation::Send(Operation::Kind::kAssign, table.handle_, ids, values));
  return *this;
}

}  // namespace rowfleet
