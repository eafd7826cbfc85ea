rowfleet_library(partition
  SOURCES balance.cc id_map.cc part_config.cc partition_book.cc policy.cc router.cc table_spec.cc
  PUBLIC rowfleet::kernels)

# Apart, so that a trainer does not need METIS and libarchive.
rowfleet_library(planning
  SOURCES graph/input/cells.cc graph/input/column_roles.cc graph/input/delimited_file.cc
          graph/input/edge_array.cc graph/input/edge_columns.cc graph/input/edge_list.cc
          graph/input/feature_source.cc graph/input/node_set.cc graph/input/ogb_folder.cc
          graph/input/text_features.cc graph/input/users_file.cc
          graph/cut.cc graph/graph.cc graph/graph_partition.cc graph/node_weights.cc graph/scratch.cc
          graph/stream/disk_graph.cc graph/stream/label_propagation.cc graph/stream/stream_cut.cc
          graph/output/dgl_graph.cc graph/output/feature_files.cc graph/output/id_files.cc
          graph/output/output_folder.cc graph/output/renumber.cc graph/output/scatter_writer.cc
          graph/output/write_parts.cc
          network/network.cc network/regions.cc
          placement/anneal.cc placement/costs.cc placement/drawing.cc placement/evaluate.cc
          placement/grid.cc placement/matching.cc placement/moves.cc placement/order.cc
          placement/search.cc
  PUBLIC rowfleet::partition absl::flat_hash_map absl::flat_hash_set
  PRIVATE absl::str_format absl::time $<BUILD_INTERFACE:${ROWFLEET_METIS}>
          $<INSTALL_INTERFACE:metis> $<BUILD_INTERFACE:PkgConfig::ARCHIVE>
          $<INSTALL_INTERFACE:archive>)
