#include "partition/graph/output/scatter_writer.h"

#include <algorithm>

#include "base/status.h"

namespace rowfleet {

ScatterWriter::ScatterWriter(std::vector<Place> places)
    : places_(std::move(places)),
      buffers_(places_.size()),
      buffer_bytes_(std::min<size_t>((2 << 20) / places_.size(), 1 << 18)) {}

void ScatterWriter::Flush(size_t place) {
  std::string& buffer = buffers_[place];
  if (status_.ok() && !buffer.empty()) {
    absl::StatusOr<OutputFile> file = OutputFile::Open(places_[place].path);
    status_ = file.ok() ? file->WriteAt(places_[place].offset, std::as_bytes(std::span(buffer)))
                        : file.status();
  }
  places_[place].offset += std::ssize(buffer);
  buffer.clear();
}

absl::Status ScatterWriter::Finish() {
  for (size_t place = 0; place < places_.size(); ++place) Flush(place);
  return status_;
}

absl::StatusOr<ScatterWriter::Place> StartFile(const std::string& path, std::string_view header) {
  RF_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(path));
  RF_RETURN_IF_ERROR(file.Append(header));
  return ScatterWriter::Place{path, std::ssize(header)};
}

}  // namespace rowfleet
