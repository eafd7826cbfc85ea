rowfleet_library(client
  SOURCES async_queue.cc batch.cc client.cc control.cc core.cc exchange.cc identity.cc lanes.cc
          mappings.cc operation.cc partial_sums.cc pipeline.cc session.cc share.cc step_watch.cc
          table.cc transfer.cc checkpoints.cc
          groups/averager.cc groups/donor.cc groups/group.cc groups/rendezvous.cc
  PUBLIC rowfleet::collective)
