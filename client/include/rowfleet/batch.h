#pragma once

#include <vector>

#include "rowfleet/table.h"

namespace rowfleet {

struct Operation;

// Collects calls on several tables, for Client::Run() to send together in one round trip. If any
// call is invalid, none is made.
//
// A batch borrows the ids and the buffers, and can be run more than once. It is not thread-safe.
class Batch {
 public:
  Batch();
  Batch(Batch&&) noexcept;
  Batch& operator=(Batch&&) noexcept;
  ~Batch();

  Batch& Pull(const Table& table, Ids ids, const MutableTensorView& out);
  Batch& PullPooled(const Table& table, const Bags& bags, const MutableTensorView& out);
  Batch& Push(const Table& table, Ids ids, const TensorView& values,
              const PushOptions& options = {});
  Batch& Read(const Table& table, Ids ids, const MutableTensorView& out);
  Batch& Assign(const Table& table, Ids ids, const TensorView& values);

 private:
  friend class Client;

  std::vector<Operation> operations_;
};

}  // namespace rowfleet
