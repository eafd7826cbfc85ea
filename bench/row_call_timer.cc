// Times pulls and pushes in a C++ loop, as the baseline of python_overhead.py.
//
// usage: row_call_timer IP_CONFIG TABLE ID...
//
// Each line of input asks for one loop over those ids of that float32 table, in the form
// "pull|push same-host|network CALLS". The answer is a line with the microseconds that a call took.
#include <chrono>
#include <iostream>
#include <string>
#include <vector>

#include "base/status.h"
#include "rowfleet/client.h"

namespace rowfleet {
namespace {

absl::Status AnswerRequests(const std::string& ip_config, const std::string& name, Ids ids) {
  RF_ASSIGN_OR_RETURN(const Client local, Client::Connect(ip_config, {.observer = true}));
  RF_ASSIGN_OR_RETURN(const Client remote,
                      Client::Connect(ip_config, {.observer = true, .same_host = false}));
  RF_ASSIGN_OR_RETURN(const Table local_table, local.OpenTable(name));
  RF_ASSIGN_OR_RETURN(const Table remote_table, remote.OpenTable(name));
  std::vector<float> pulled(ids.size() * local_table.row_elements());
  const std::vector<float> ones(pulled.size(), 1);

  std::string call;
  std::string path;
  int calls = 0;
  while (std::cin >> call >> path >> calls) {
    const Table& table = path == "same-host" ? local_table : remote_table;
    const bool pushes = call == "push";
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) {
      RF_RETURN_IF_ERROR(pushes ? table.Push(ids, ones) : table.Pull(ids, pulled));
    }
    const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    std::cout << took.count() / calls << '\n' << std::flush;
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace rowfleet

int main(int argc, char** argv) {
  if (argc < 4) {
    std::cerr << "usage: row_call_timer IP_CONFIG TABLE ID...\n";
    return 2;
  }
  std::vector<int64_t> ids;
  for (int i = 3; i < argc; ++i) ids.push_back(std::stoll(argv[i]));
  const absl::Status status = rowfleet::AnswerRequests(argv[1], argv[2], ids);
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
