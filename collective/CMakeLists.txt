rowfleet_library(collective
  SOURCES agenda.cc arena.cc compression.cc flat.cc fleet_referee.cc fold.cc hub_referee.cc leg.cc
          lineup.cc link.cc member.cc mesh.cc names.cc operands.cc plan.cc request.cc round.cc
          terms.cc
  PUBLIC rowfleet::net)
