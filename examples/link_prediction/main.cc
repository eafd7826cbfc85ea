// One trainer of the demo. It learns an embedding for each node, such that the dot product of two
// is high where there is an edge. The embeddings and their optimizer live on the servers.
//
//   RANK=0 WORLD_SIZE=2 link_prediction IP_CONFIG [EDGE_LIST]
#include <rowfleet/client.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <random>

#include "base/status.h"
#include "examples/link_prediction/graph.h"

namespace demo {
namespace {

constexpr int kWidth = 64;
constexpr int kEpochs = 50;
constexpr size_t kBatchEdges = 256;
constexpr float kWeightDecay = 0.01F;

// Returns the dot product of a pair's embeddings. `rows` holds two rows for each pair.
float Score(const std::vector<float>& rows, size_t pair) {
  const float* first = &rows[2 * pair * kWidth];
  return std::inner_product(first, first + kWidth, first + kWidth, 0.0F);
}

// Takes one step of logistic loss on `edges` and on as many random pairs. Returns the summed loss.
absl::StatusOr<double> TrainBatch(const rowfleet::Table& table, std::span<const Edge> edges,
                                  std::mt19937_64& random) {
  std::uniform_int_distribution<int64_t> node(0, table.rows() - 1);
  std::vector<int64_t> ids;
  for (const Edge& edge : edges) {
    const int64_t end = random() % 2 == 0 ? edge.source : edge.target;
    ids.insert(ids.end(), {edge.source, edge.target, end, node(random)});
  }
  RF_ASSIGN_OR_RETURN(const std::vector<float> rows, table.Pull<float>(ids));

  std::vector<float> gradients(rows.size());
  double loss = 0;
  for (size_t pair = 0; pair < ids.size() / 2; ++pair) {
    const float label = pair % 2 == 0 ? 1 : 0;
    const float error = 1 / (1 + std::exp(-Score(rows, pair))) - label;
    loss -= std::log(std::max(1 - std::abs(error), 1e-7F));
    for (size_t a = 2 * pair * kWidth, b = a + kWidth, end = b; a < end; ++a, ++b) {
      gradients[a] = error * rows[b] + kWeightDecay * rows[a];
      gradients[b] = error * rows[a] + kWeightDecay * rows[b];
    }
  }
  // The servers sum the gradients of a node that occurs several times, and then apply Adagrad.
  RF_RETURN_IF_ERROR(table.Push(ids, gradients));
  return loss;
}

absl::StatusOr<std::vector<float>> ScoreAll(const rowfleet::Table& table,
                                            const std::vector<Edge>& pairs) {
  std::vector<int64_t> ids;
  for (const Edge& pair : pairs) ids.insert(ids.end(), {pair.source, pair.target});
  RF_ASSIGN_OR_RETURN(const std::vector<float> rows, table.Pull<float>(ids));
  std::vector<float> scores(pairs.size());
  for (size_t pair = 0; pair < pairs.size(); ++pair) scores[pair] = Score(rows, pair);
  return scores;
}

// The chance that a held-out edge scores above a pair with no edge. A tie counts half.
absl::StatusOr<double> LinkAuc(const rowfleet::Table& table, const Graph& graph) {
  RF_ASSIGN_OR_RETURN(const std::vector<float> edges, ScoreAll(table, graph.held_out));
  RF_ASSIGN_OR_RETURN(std::vector<float> others, ScoreAll(table, graph.non_edges));
  std::ranges::sort(others);
  double wins = 0;
  for (const float score : edges) {
    const auto [low, high] = std::equal_range(others.begin(), others.end(), score);
    wins += static_cast<double>(low - others.begin()) + static_cast<double>(high - low) / 2;
  }
  return wins / static_cast<double>(edges.size() * others.size());
}

absl::Status Train(const rowfleet::Client& client, const rowfleet::Table& table,
                   const Graph& graph) {
  std::vector<Edge> mine;
  for (size_t i = client.rank(); i < graph.training.size(); i += client.world_size()) {
    mine.push_back(graph.training[i]);
  }
  std::mt19937_64 random(100 + client.rank());
  for (int epoch = 1; epoch <= kEpochs; ++epoch) {
    std::shuffle(mine.begin(), mine.end(), random);
    double loss = 0;
    for (size_t first = 0; first < mine.size(); first += kBatchEdges) {
      const auto batch = std::span(mine).subspan(first, std::min(kBatchEdges, mine.size() - first));
      RF_ASSIGN_OR_RETURN(const double batch_loss, TrainBatch(table, batch, random));
      loss += batch_loss;
    }
    RF_RETURN_IF_ERROR(client.Barrier());
    if (client.rank() == 0 && (epoch == 1 || epoch % 5 == 0)) {
      std::printf("epoch %2d/%d  loss %.3f\n", epoch, kEpochs,
                  loss / static_cast<double>(2 * mine.size()));
      std::fflush(stdout);
    }
  }
  return absl::OkStatus();
}

absl::Status Run(const std::string& ip_config, const char* edge_list) {
  RF_ASSIGN_OR_RETURN(const Graph graph,
                      edge_list != nullptr ? LoadGraph(edge_list) : GenerateCommunities());
  RF_ASSIGN_OR_RETURN(const rowfleet::Client client, rowfleet::Client::Connect(ip_config));
  // The first trainer to ask makes the table, and the others attach to it.
  RF_ASSIGN_OR_RETURN(const rowfleet::Table table,
                      client.CreateTable({.name = "embedding",
                                          .shape = {graph.nodes, kWidth},
                                          .initializer = rowfleet::Normal{0, 0.01, /*seed=*/1},
                                          .push_handler = {"adagrad", {{"lr", 0.05}}}}));
  if (client.rank() == 0) {
    std::printf("%ld nodes, %zu edges to learn from, %zu held out; %d trainers, %d servers\n",
                graph.nodes, graph.training.size(), graph.held_out.size(), client.world_size(),
                client.fleet().size());
  }
  RF_RETURN_IF_ERROR(Train(client, table, graph));
  if (client.rank() == 0) {
    RF_ASSIGN_OR_RETURN(const double auc, LinkAuc(table, graph));
    std::printf("link AUC %.3f\n", auc);
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace demo

int main(int argc, char** argv) {
  if (argc != 2 && argc != 3) {
    std::fputs("usage: link_prediction IP_CONFIG [EDGE_LIST]\n", stderr);
    return 2;
  }
  const absl::Status status = demo::Run(argv[1], argv[2]);
  if (!status.ok()) std::fprintf(stderr, "%s\n", rowfleet::MessageOf(status).c_str());
  return status.ok() ? 0 : 1;
}
