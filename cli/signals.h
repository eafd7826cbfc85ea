#pragma once

#include <csignal>
#include <initializer_list>

#include "base/text.h"

namespace rowfleet {

// Slurm sends SIGTERM to all of a job's processes at once, but the servers must outlast the
// trainers. So `rowfleet launch` sets this variable for them, and stops them with SIGINT.
inline constexpr const char* kIgnoreSigtermVariable = "ROWFLEET_IGNORE_SIGTERM";

// The signal with which this process stops itself, or the servers that it has started.
inline int StopSignal() {
  static const int signal = GetEnv(kIgnoreSigtermVariable) ? SIGINT : SIGTERM;
  return signal;
}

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
  if (StopSignal() != SIGTERM) sigdelset(&signals, SIGTERM);  // It stays blocked for good.
  return signals;
}

}  // namespace rowfleet
