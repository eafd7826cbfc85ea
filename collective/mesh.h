#pragma once

#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "collective/group_info.h"
#include "collective/link.h"
#include "net/rpc/rpc_listener.h"

namespace rowfleet::collective {

// One node's links to the other nodes, at most one to each, made when first needed.
// GroupInfo::Dials() decides which end dials; the other end accepts the stream and identifies it by
// its hello. Only the communicator's worker thread uses the mesh, and no method blocks.
class Mesh {
 public:
  struct Received {
    int from;
    Link::Header header;
  };

  // `listener` is null for a node that only dials. `group`, `poller` and `listener` must outlive
  // this object.
  Mesh(const GroupInfo& group, int self, Poller& poller, Listener* listener,
       Credentials credentials, bool same_host);

  // Returns the link to `node`. The first call dials, if this node is the end that dials.
  Link& To(int node);
  std::map<int, Link>& links() { return links_; }

  // Checks on a node that should have dialled this one and has not. If that node refuses a
  // connection, a later Read() closes its link.
  void Probe(int node);

  // Accepts new connections, and returns the messages that have arrived on all links.
  std::vector<Received> Read();
  void Write();

  // The nodes for which a chunk or a verdict has yet to leave this process.
  std::vector<int> Unflushed() const;
  void DropRoundsBefore(uint64_t first_live_round);
  void Reclaim();
  size_t BytesRead() const;

  // Allocates a chunk that will be sent to `nodes`: in shared memory if any of them can read it
  // there, the chunk is large enough to gain by it, and a slot is free.
  ChunkBuffer Allocate(size_t bytes, std::span<const int> nodes);

 private:
  std::unique_ptr<Call> Dial(int node);
  void SendHello(Link& link) const;
  void OnHello(Link& link, const v1::Letter::Hello& hello);
  void Identify(std::unique_ptr<Call>& accepted);

  const GroupInfo& group_;
  const int self_;
  Poller& poller_;
  Listener* const listener_;
  const Credentials credentials_;
  // The pool has no limit, so it keeps as much memory as the busiest round had in flight.
  const std::shared_ptr<BufferPool> buffers_ = std::make_shared<BufferPool>(SIZE_MAX);
  std::shared_ptr<ShmPool> shm_pool_;  // Null if this node shares no memory.
  uint64_t first_live_round_ = 0;

  std::map<int, Link> links_;
  std::map<int, std::unique_ptr<Call>> probes_;
  std::list<std::unique_ptr<Call>> unidentified_;  // Accepted streams that have sent no hello.
};

}  // namespace rowfleet::collective
