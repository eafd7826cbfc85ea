#include "net/rpc/grpc_log.h"

#include <grpc/support/log.h>
#include <grpcpp/version_info.h>

#include "base/log_queue.h"
#include "base/text.h"

// From release 1.65 on, gRPC logs through Abseil.
#if GRPC_CPP_VERSION_MAJOR > 1 || GRPC_CPP_VERSION_MINOR >= 65
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink_registry.h"

namespace rowfleet {

void CaptureGrpcLog() {
  struct Sink : absl::LogSink {
    void Send(const absl::LogEntry& entry) override {
      StandardErrorQueue().Add(std::string(entry.text_message_with_prefix_and_newline()));
    }
  };
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfinity);
  absl::AddLogSink(new Sink);
}

}  // namespace rowfleet
#else
namespace rowfleet {

void CaptureGrpcLog() {
  gpr_set_log_function([](gpr_log_func_args* entry) {
    StandardErrorQueue().Add(Cat("gRPC ", gpr_log_severity_string(entry->severity), " ",
                                 entry->file, ":", entry->line, ": ", entry->message, "\n"));
  });
}

}  // namespace rowfleet
#endif
