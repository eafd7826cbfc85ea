#include "rowfleet/preload.h"

#include <filesystem>

#include "base/status.h"
#include "partition/part_config.h"
#include "server/startup.h"
#include "tensor/files/keyed_tensors.h"

namespace rowfleet {
namespace {

// The partition that the server preloads, if any.
absl::StatusOr<std::optional<int>> PartitionToLoad(const ServerOptions& options) {
  RF_RETURN_IF_ERROR(CheckServerId(options));
  if (options.server_id % options.fleet.copies != 0) return std::nullopt;
  return options.fleet.PartitionOf(options.server_id);
}

// Gives `spec` this dtype and shape, which `stored` has, unless it must have others.
absl::Status AdoptFileType(const StoredTensor& stored, const Shape& shape, const TableFile& file,
                           TableSpec& spec) {
  spec.dtype = file.dtype.value_or(stored.dtype);
  if (spec.shape.empty()) spec.shape = shape;
  if (spec.dtype != stored.dtype || spec.shape != shape) {
    return InvalidArgument(stored.Describe(), " is ", NameOf(stored.dtype), " ",
                           FormatShape(stored.shape), ", and the table is ", NameOf(spec.dtype),
                           " ", FormatShape(spec.shape));
  }
  return Annotate(CheckTableSpec(spec), stored.Describe());
}

absl::Status AddKeyedTableFromFile(TableSpec spec, const TableFile& file, int partition,
                                   ServerOptions& options) {
  RF_ASSIGN_OR_RETURN(const KeyedTensors stored,
                      KeyedTensors::Find(file.path, file.tensor.empty() ? "rows" : file.tensor));
  Shape shape = stored.rows.shape;
  shape[0] = 0;
  RF_RETURN_IF_ERROR(AdoptFileType(stored.rows, shape, file, spec));
  RF_ASSIGN_OR_RETURN(const Policy policy, Policy::Hashed(options.fleet.partitions()));
  const auto load = [stored, policy, partition](const PreloadedTable::AddRows& add) {
    return stored.ReadRows([&](int64_t key) { return policy.Locate(key).partition == partition; },
                           add);
  };
  options.tables.push_back({std::move(spec), nullptr, stored.rows.Describe(), load});
  return absl::OkStatus();
}

}  // namespace

absl::Status AddPartConfig(const std::string& path, ServerOptions& options) {
  RF_ASSIGN_OR_RETURN(const std::optional<int> part, PartitionToLoad(options));
  RF_ASSIGN_OR_RETURN(const PartConfig config, PartConfig::Load(path));
  if (config.book.partitions() != options.fleet.partitions()) {
    return InvalidArgument("part config ", Quote(path), ": num_parts is ", config.book.partitions(),
                           ", and the ip_config lists ", options.fleet.partitions(),
                           " machines; there must be a line for each part");
  }
  if (options.book) return InvalidArgument("the server has a partition book already");
  std::vector<PartConfig::Table> tables;
  if (part) {
    RF_ASSIGN_OR_RETURN(tables, config.TablesOf(*part));
  }
  options.book = config.book;
  std::error_code ignored;
  options.graph = {std::filesystem::absolute(path, ignored), config.numbering, config.name};
  for (const PartConfig::Table& table : tables) {
    const auto fill = [stored = table.rows, policy = *config.book.FindPolicy(table.spec.policy)](
                          std::span<const int64_t> ids, const MutableTensorView& rows) {
      std::vector<int64_t> local(ids.size());
      for (size_t i = 0; i < ids.size(); ++i) local[i] = policy.Locate(ids[i]).local_row;
      return stored.ReadRows(local, rows.data());
    };
    options.tables.push_back({table.spec, fill, table.rows.Describe()});
  }
  return absl::OkStatus();
}

absl::Status AddTableFromFile(TableSpec spec, const TableFile& file, ServerOptions& options) {
  RF_ASSIGN_OR_RETURN(const std::optional<int> part, PartitionToLoad(options));
  if (!part) return absl::OkStatus();
  if (spec.keyed) return AddKeyedTableFromFile(std::move(spec), file, *part, options);
  RF_ASSIGN_OR_RETURN(const StoredTensor stored, FindDenseRows(file.path, file.tensor, spec.name));
  RF_RETURN_IF_ERROR(AdoptFileType(stored, stored.shape, file, spec));
  const auto fill = [stored](std::span<const int64_t> ids, const MutableTensorView& rows) {
    return stored.ReadRows(ids, rows.data());
  };
  options.tables.push_back({std::move(spec), fill, stored.Describe()});
  return absl::OkStatus();
}

}  // namespace rowfleet
