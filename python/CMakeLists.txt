find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
             ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

# STABLE_ABI takes effect only with `-C wheel.py-api=cp312`, which finds the last component above.
nanobind_add_module(_core STABLE_ABI NB_DOMAIN rowfleet NB_SUPPRESS_WARNINGS NOMINSIZE
  native/client.cc native/definitions.cc native/dense_array.cc native/groups.cc native/keys.cc
  native/module.cc native/row_calls.cc native/sampling.cc native/server.cc native/waiting.cc)
get_directory_property(nanobinds_own BUILDSYSTEM_TARGETS)
list(REMOVE_ITEM nanobinds_own _core)
target_compile_options(${nanobinds_own} PRIVATE -w)
set_target_properties(_core PROPERTIES UNITY_BUILD ON)
target_link_libraries(_core PRIVATE rowfleet::client rowfleet::server absl::synchronization)
# Hides the static libraries' symbols, which would clash with other modules' Abseil and protobuf.
target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL)

install(TARGETS _core LIBRARY DESTINATION rowfleet COMPONENT python)
install(TARGETS rowfleet RUNTIME DESTINATION rowfleet/bin COMPONENT python)
