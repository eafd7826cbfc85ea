#include "cli/launch/piped_process.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <climits>
#include <csignal>

#include "base/status.h"

namespace rowfleet {
namespace {

// Makes a pipe whose end `own`, which is 0 or 1, is non-blocking.
absl::StatusOr<std::array<UniqueFd, 2>> MakePipe(int own) {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return ErrnoError("cannot make a pipe");
  fcntl(ends.at(own), F_SETFL, O_NONBLOCK);
  return std::array{UniqueFd(ends[0]), UniqueFd(ends[1])};
}

}  // namespace

absl::StatusOr<PipedProcess> PipedProcess::Start(Subprocess::Options options, size_t longest_line) {
  RF_ASSIGN_OR_RETURN(auto in, MakePipe(1));
  RF_ASSIGN_OR_RETURN(auto out, MakePipe(0));
  RF_ASSIGN_OR_RETURN(auto errors, MakePipe(0));
  options.input = in[0].get();
  options.output = out[1].get();
  options.errors = errors[1].get();
  options.own_session = true;
  RF_ASSIGN_OR_RETURN(Subprocess process, Subprocess::Start(options));
  PipedProcess piped(std::move(process), longest_line);
  piped.input_ = std::move(in[1]);
  piped.streams_ = {Stream{std::move(out[0])}, Stream{std::move(errors[0])}};
  return piped;
}

void PipedProcess::AddTo(std::vector<pollfd>& watched) const {
  if (input_.valid() && !unsent_.empty()) watched.push_back({input_.get(), POLLOUT});
  for (const Stream& stream : streams_) watched.push_back({stream.pipe.get(), POLLIN});
}

std::optional<int> PipedProcess::Advance(const OnLine& on_line) {
  if (input_.valid() && !unsent_.empty()) {
    const ssize_t sent = write(input_.get(), unsent_.data(), unsent_.size());
    if (sent > 0) unsent_.erase(0, sent);
    if (sent < 0 && errno == EPIPE) CloseInput();
  }
  const auto exit = has_ended() ? std::nullopt : process_.WaitUntil(Clock::now());
  if (exit) exit_code_ = exit->signal == 0 ? exit->code : 128 + exit->signal;
  // The child's descendants may go on writing, so its exit does not close the pipes.
  for (const int number : {STDOUT_FILENO, STDERR_FILENO}) Read(number, exit.has_value(), on_line);
  return exit_code_;
}

void PipedProcess::Nudge(char byte) {
  if (input_.valid() && unsent_.empty() && write(input_.get(), &byte, 1) < 0 && errno == EPIPE)
    CloseInput();
}

void PipedProcess::Read(int number, bool is_last, const OnLine& on_line) {
  Stream& stream = streams_.at(number - STDOUT_FILENO);
  if (!stream.pipe.valid()) return;
  int waiting = 0;
  ioctl(stream.pipe.get(), FIONREAD, &waiting);
  std::string& text = stream.partial;
  const size_t before = text.size();
  text.resize(before + waiting + 1);
  const ssize_t got = read(stream.pipe.get(), text.data() + before, text.size() - before);
  text.resize(before + std::max<ssize_t>(got, 0));
  if (got == 0) stream.pipe = {};

  std::string_view rest = text;
  while (!rest.empty()) {
    const std::string_view head = rest.substr(0, longest_line_);
    size_t end = head.find_first_of("\r\n");
    if (end == std::string_view::npos) {
      if (head.size() < longest_line_ && !is_last && got != 0) break;
      on_line(number, Cat(head, "\n"));
      rest.remove_prefix(head.size());
      continue;
    }
    end += rest.substr(end).starts_with("\r\n") ? 2 : 1;
    on_line(number, rest.substr(0, end));
    rest.remove_prefix(end);
  }
  text.erase(0, text.size() - rest.size());
}

void PipedProcess::SignalGroup(int signal) const {
  // The child may not have called setsid() yet, in which case it has no process group.
  if (!has_ended() && kill(-process_.pid(), signal) != 0) process_.Signal(signal);
}

void PollBriefly(std::vector<pollfd>& watched) { poll(watched.data(), watched.size(), 100); }

std::optional<int> TakeSignal(const sigset_t& signals) {
  const timespec now{};
  const int signal = sigtimedwait(&signals, nullptr, &now);
  return signal > 0 ? std::optional(signal) : std::nullopt;
}

void WriteTo(int stream, std::string_view text, const std::function<bool()>& gives_up) {
  for (pollfd room{stream, POLLOUT}; !text.empty();) {
    if (poll(&room, 1, 0) == 0) {
      if (gives_up()) return;
      poll(&room, 1, 100);
      continue;
    }
    // PIPE_BUF bytes fit in any pipe that polls as writable.
    const ssize_t written = write(stream, text.data(), std::min<size_t>(text.size(), PIPE_BUF));
    if (written < 0 && errno != EAGAIN && errno != EINTR) return;
    if (written > 0) text.remove_prefix(written);
  }
}

}  // namespace rowfleet
