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

// One node's links to the others, each made when it is first needed. No method waits.
class Mesh {
 public:
  struct Received {
    int from;
    Link::Header header;
  };

  // `listener` is null for a node that only dials. It, `group` and `poller` outlive the mesh.
  Mesh(const GroupInfo& group, int self, Poller& poller, Listener* listener,
       Credentials credentials, bool same_host);

  // It dials, if that is for this node to do.
  Link& To(int node);
  std::map<int, Link>& links() { return links_; }

  // Finds out whether a node that is to dial this one, and has not, is still there.
  void Probe(int node);

  // Accepts calls, and gives the letters that have come.
  std::vector<Received> Read();
  void Write();

  // The nodes for which something has yet to leave this process.
  std::vector<int> Unflushed() const;
  void DropRoundsBefore(uint64_t first_live_round);
  size_t BytesRead() const;

  // For a chunk that goes to `nodes`.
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
  // Its memory is that of the round that had the most on its way.
  const std::shared_ptr<BufferPool> buffers_ = std::make_shared<BufferPool>(SIZE_MAX);
  std::shared_ptr<ShmPool> shm_pool_;  // Null if this node shares no memory.
  uint64_t first_live_round_ = 0;

  std::map<int, Link> links_;
  std::map<int, std::unique_ptr<Call>> probes_;
  std::list<std::unique_ptr<Call>> unidentified_;  // They have yet to say hello.
};

}  // namespace rowfleet::collective
