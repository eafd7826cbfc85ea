// Pushes from a tensor, and pulls into one. at::Tensor is torch::Tensor, under lighter headers.
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/rand.h>
#include <rowfleet/client.h>

#include <iostream>

rowfleet::MutableTensorView View(const at::Tensor& rows) {
  return {rows.data_ptr<float>(), rowfleet::DType::kFloat32, rows.sizes().vec()};
}

absl::Status Run(const std::string& ip_config) {
  auto client = rowfleet::Client::Connect(ip_config);
  if (!client.ok()) return client.status();
  auto table = client->CreateTable({.name = "emb", .shape = {1000, 4}, .push_handler = {"add"}});
  if (!table.ok()) return table.status();

  const std::vector<int64_t> ids = {7, 900};
  const at::Tensor values = at::rand({2, 4});
  const rowfleet::TensorView pushed(values.data_ptr<float>(), rowfleet::DType::kFloat32, {2, 4});
  for (int twice = 0; twice < 2; ++twice) {
    if (absl::Status status = table->Push(ids, pushed); !status.ok()) return status;
  }
  const at::Tensor rows = at::empty({2, 4});
  if (absl::Status status = table->Pull(ids, View(rows)); !status.ok()) return status;
  return rows.equal(values.mul(2)) ? absl::OkStatus() : absl::DataLossError("the rows differ");
}

int main(int argc, char** argv) {
  const absl::Status status = Run(argc > 1 ? argv[1] : "ip_config.txt");
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
