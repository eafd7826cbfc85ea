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

// A child process in its own POSIX session, whose output is read in whole lines. No method waits
// for the child. Not thread-safe.
class PipedProcess {
 public:
  // `stream` is STDOUT_FILENO or STDERR_FILENO. `line` includes its terminator, which may be "\r".
  using OnLine = std::function<void(int stream, std::string_view line)>;

  // The child's standard input stays open until CloseInput(). Output lines longer than
  // `longest_line` are split.
  static absl::StatusOr<PipedProcess> Start(Subprocess::Options options, size_t longest_line);

  void AddTo(std::vector<pollfd>& watched) const;

  // Writes pending input and reads available output. Once the child has ended and its last line has
  // been delivered, returns its exit code, or 128 plus its signal.
  std::optional<int> Advance(const OnLine& on_line);

  // Adds to the child's input.
  void Send(std::string_view bytes) { unsent_ += bytes; }

  // Sends one byte to the child. The byte is dropped if earlier input is still unsent.
  void Nudge(char byte);
  void CloseInput() { input_ = {}; }

  // Signals the child's process group, unless the child has ended.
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

// Takes and returns a pending signal among `signals`, which must be blocked. Does not wait.
std::optional<int> TakeSignal(const sigset_t& signals);

// Writes `text`. While the stream is full, calls `gives_up` ten times a second and stops if that
// returns true. The text is lost if the stream has no reader.
void WriteTo(int stream, std::string_view text, const std::function<bool()>& gives_up);

}  // namespace rowfleet
