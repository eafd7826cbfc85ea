#pragma once

#include <string>
#include <vector>

#include "base/file.h"

namespace rowfleet {

// Appends to many places in files at once, such as one for each part, through a few MB of buffers.
// The files exist, and are open only while a buffer is being written.
class ScatterWriter {
 public:
  struct Place {
    std::string path;
    int64_t offset;
  };

  explicit ScatterWriter(std::vector<Place> places);

  // Finish() reports an error.
  void Append(size_t place, const void* data, size_t bytes) {
    std::string& buffer = buffers_[place];
    buffer.append(static_cast<const char*>(data), bytes);
    if (buffer.size() >= buffer_bytes_) Flush(place);
  }

  template <typename T>
  void Append(size_t place, const T& value) {
    Append(place, &value, sizeof(value));
  }

  absl::Status Finish();

  // Where a place's next byte would go.
  int64_t OffsetOf(size_t place) const {
    return places_[place].offset + std::ssize(buffers_[place]);
  }

 private:
  void Flush(size_t place);

  std::vector<Place> places_;
  std::vector<std::string> buffers_;
  size_t buffer_bytes_;
  absl::Status status_;
};

// Creates a file that starts with `header`, and gives the place after that.
absl::StatusOr<ScatterWriter::Place> StartFile(const std::string& path, std::string_view header);

}  // namespace rowfleet
