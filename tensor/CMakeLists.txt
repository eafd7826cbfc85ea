rowfleet_library(tensor
  SOURCES dtype.cc parts.cc tensor.cc
          files/dgl_graph_file.cc files/dgl_tensors.cc
          files/keyed_tensors.cc files/npy.cc files/safetensors.cc files/stored_tensor.cc
  PUBLIC rowfleet::base)
