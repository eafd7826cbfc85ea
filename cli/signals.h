#pragma once

#include <csignal>
#include <initializer_list>

namespace rowfleet {

// Blocks the signals that ask a program to stop, and `others`, so that they can be waited for.
// Call it before any thread starts.
inline sigset_t BlockStopSignals(std::initializer_list<int> others = {}) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  struct sigaction hangup = {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);  // nohup ignores it.
  for (const int signal : others) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

}  // namespace rowfleet
