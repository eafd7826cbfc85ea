#pragma once

namespace rowfleet {

// Sends gRPC's own messages to our log. gRPC writes them to standard error from the threads that
// move all calls, which would then wait for a log that nobody reads. It is for a program, and not
// a library.
void CaptureGrpcLog();

}  // namespace rowfleet
