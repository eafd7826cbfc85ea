#pragma once

#include <poll.h>

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/subprocess.h"
#include "base/unique_fd.h"

namespace rowfleet {

// A child in a session of its own, whose output is read in whole lines. No method waits for it.
class PipedProcess {
 public:
  // `stream` is STDOUT_FILENO or STDERR_FILENO. A line has its end, which may be a "\r".
  using OnLine = std::function<void(int stream, std::string_view line)>;

  // It is given `input`, and then waits for more until CloseInput(). Longer lines are cut in
  // pieces.
  static absl::StatusOr<PipedProcess> Start(Subprocess::Options options, std::string input,
                                            size_t longest_line);

  void AddTo(std::vector<pollfd>& watched) const;

  // Moves its input and output on. Once it has ended, and its last line has been given, this is its
  // exit code, or 128 and the signal.
  std::optional<int> Advance(const OnLine& on_line);

  // It is dropped if earlier input is still waiting.
  void Nudge(char byte);
  void CloseInput() { input_ = {}; }

  // To it and to what it has started, unless it has ended.
  void SignalGroup(int signal) const;

  pid_t pid() const { return process_.pid(); }
  bool has_ended() const { return exit_code_.has_value(); }

 private:
  struct Stream {
    UniqueFd pipe;
    std::string partial = {};
  };

  PipedProcess(Subprocess process, size_t longest_line)
      : process_(std::move(process)), longest_line_(longest_line) {}

  void Read(int number, bool is_last, const OnLine& on_line);

  Subprocess process_;
  size_t longest_line_;
  UniqueFd input_;
  std::string unsent_;
  std::array<Stream, 2> streams_;
  std::optional<int> exit_code_;
};

// Waits for a tenth of a second at most.
void PollBriefly(std::vector<pollfd>& watched);

// One of `signals`, which are blocked, if it has come.
std::optional<int> TakeSignal(const sigset_t& signals);

// While the stream is full, it asks `gives_up` ten times a second. A stream that nobody reads any
// more loses the text.
void WriteTo(int stream, std::string_view text, const std::function<bool()>& gives_up);

}  // namespace rowfleet
