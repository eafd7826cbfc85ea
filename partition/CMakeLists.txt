rowfleet_library(partition
  SOURCES balance.cc part_config.cc partition_book.cc policy.cc router.cc table_spec.cc
  PUBLIC rowfleet::kernels)

# Apart, so that a trainer does not need METIS.
rowfleet_library(planning
  SOURCES graph/cut.cc graph/edge_lines.cc graph/edge_list.cc graph/feature_files.cc graph/graph.cc
          graph/graph_partition.cc graph/output.cc graph/renumber.cc
          network/network.cc network/regions.cc
          placement/anneal.cc placement/costs.cc placement/drawing.cc placement/evaluate.cc
          placement/grid.cc placement/matching.cc placement/moves.cc placement/order.cc
          placement/search.cc
  PUBLIC rowfleet::partition
  PRIVATE absl::flat_hash_map absl::str_format $<BUILD_INTERFACE:${ROWFLEET_METIS}>
          $<INSTALL_INTERFACE:metis>)
