// What gRPC works on for a Call. Only rpc_client.cc and rpc_listener.cc include this.
#pragma once

#include <grpcpp/alarm.h>
#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>

#include "base/mutex.h"
#include "net/rpc/acceptor.h"
#include "net/rpc/grpc_bridge.h"
#include "net/rpc/rpc_client.h"

namespace rowfleet {

// Each operation in flight holds a reference, so the state outlives a Call that is dropped early.
struct Call::State : std::enable_shared_from_this<State> {
  struct Operation {
    void (State::*on_done)(bool ok);
    std::shared_ptr<State> holder = nullptr;
  };

  struct Dialled {
    std::shared_ptr<grpc::Channel> channel;
    grpc::ClientContext context;
    std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream;
    std::optional<grpc::Alarm> failure;  // Replaces the stream if the host name did not resolve.
  };

  struct Accepted {
    Accepted() : stream(&context) {}

    grpc::GenericServerContext context;
    grpc::GenericServerAsyncReaderWriter stream;
    std::optional<bool> arrived;  // False if the listener has stopped.
    Acceptor::Use connection;
  };

  static void Complete(void* tag, bool ok) {
    auto* operation = static_cast<Operation*>(tag);
    const std::shared_ptr<State> state = std::move(operation->holder);
    if (!state->dropped) (*state.*operation->on_done)(ok);
  }

  void* Begin(Operation& operation) {
    operation.holder = shared_from_this();
    return &operation;
  }

  void ReadNext();

  // A write that fails needs no handling: the read fails too, and brings the status.
  void OnWritten(bool ok) { writable = ok && !writing_finished; }
  void OnRead(bool ok);
  void OnFinished(bool ok);
  void OnArrived(bool ok) { accepted->arrived = ok; }

  // Exactly one of these is set.
  std::optional<Dialled> dialled;
  std::optional<Accepted> accepted;

  Operation write{&State::OnWritten};
  Operation read{&State::OnRead};
  Operation finish{&State::OnFinished};
  Operation arrival{&State::OnArrived};
  grpc::ByteBuffer reply;
  grpc::Status status;
  bool writable = false;
  bool writing_finished = false;
  bool has_reply = false;
  bool dialled_with_tls = false;
  bool dropped = false;
  std::optional<absl::Status> outcome;
};

struct Poller::Queue {
  explicit Queue(std::unique_ptr<grpc::CompletionQueue> given) : events(std::move(given)) {}

  grpc::CompletionQueue::NextStatus Next(Time deadline);

  const std::unique_ptr<grpc::CompletionQueue> events;
  Mutex mutex;
  // Its tag is the address of this Queue.
  std::optional<grpc::Alarm> wake_up ABSL_GUARDED_BY(mutex);
};

}  // namespace rowfleet
