# A user's project that has libtorch too. TORCH is the folder of a PyTorch or of a libtorch.
cmake_minimum_required(VERSION 3.25)
project(beside_libtorch CXX)

# conda-forge's libtorch loads a protobuf of another version, under the same names as ours. So ours
# is linked statically, and hidden. PyTorch's own builds hide theirs, and need neither line.
set(Protobuf_USE_STATIC_LIBS ON)
add_link_options(LINKER:--exclude-libs,ALL)
find_package(rowfleet REQUIRED)

find_path(TORCH_INCLUDE ATen/ATen.h HINTS ${TORCH}/include REQUIRED)
find_library(TORCH_CPU torch_cpu HINTS ${TORCH}/lib REQUIRED)
find_library(TORCH_C10 c10 HINTS ${TORCH}/lib REQUIRED)

add_executable(trainer trainer.cpp)
# Searched last, as conda has the headers of another Abseil in the same folder.
target_compile_options(trainer PRIVATE -idirafter${TORCH_INCLUDE})
target_link_libraries(trainer PRIVATE rowfleet::client ${TORCH_CPU} ${TORCH_C10})
target_link_directories(trainer PRIVATE ${TORCH}/lib)  # For conda's newer libstdc++.
