rowfleet_library(sampling
  SOURCES graph_index.cc graph_query.cc graph_schema.cc hop_sampler.cc index_builder.cc
          partition_edges.cc
  PUBLIC rowfleet::partition rowfleet::protos absl::flat_hash_map absl::flat_hash_set)
