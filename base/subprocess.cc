#include "base/subprocess.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <thread>

#include "absl/strings/str_split.h"
#include "base/status.h"

namespace rowfleet {
namespace {

std::vector<char*> ToPointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = const_cast<char*>(strings[i].c_str());
  return pointers;
}

std::vector<std::string> WithOwnEnvironment(const std::vector<std::string>& overrides) {
  std::vector<std::string> all = overrides;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view key = text.substr(0, text.find('=') + 1);
    const auto has_key = [key](const std::string& given) { return given.starts_with(key); };
    if (std::ranges::none_of(overrides, has_key)) all.emplace_back(text);
  }
  return all;
}

// Closes every descriptor from `first` up. It allocates nothing, so a forked child may call it.
void CloseFrom(int first) {
  constexpr int kCloseRange = 436;  // Linux 5.9. Older headers do not name it.
  if (syscall(kCloseRange, first, ~0U, 0) == 0) return;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  // A container's limit can be a billion, which would take minutes. Linux's usual cap is a million.
  const auto end = static_cast<int>(std::min<rlim_t>(limit.rlim_max, 1 << 20));
  for (int fd = first; fd < end; ++fd) close(fd);
}

// Forks, calls `prepare` in the child, and runs the program there if `prepare` returns true.
template <typename Function>
absl::StatusOr<Subprocess> Execute(const Subprocess::Options& options, Function prepare) {
  const std::string& program = options.arguments.front();
  if (access(program.c_str(), X_OK) != 0) return ErrnoError("cannot run ", Quote(program));
  // Everything is allocated before the fork: the child of a threaded process may not even call
  // malloc.
  const std::vector<std::string> environment = WithOwnEnvironment(options.environment);
  const std::vector<char*> argv = ToPointers(options.arguments);
  const std::vector<char*> envp = ToPointers(environment);
  return Subprocess::Fork([&] {
    if (!prepare()) return 0;
    for (const int ignored : {SIGPIPE, SIGXFSZ}) signal(ignored, SIG_DFL);
    if (options.own_session) setsid();
    if (options.input >= 0) dup2(options.input, STDIN_FILENO);
    if (options.output >= 0) dup2(options.output, STDOUT_FILENO);
    if (options.errors >= 0) dup2(options.errors, STDERR_FILENO);
    execve(argv[0], argv.data(), envp.data());
    return 127;
  });
}

}  // namespace

absl::StatusOr<Subprocess> Subprocess::Start(const Options& options) {
  return Execute(options, [] { return true; });
}

absl::Status Subprocess::StartDetached(const Options& options) {
  // The program runs as a grandchild, so nobody has to reap it, and it gets no signal when its
  // parent ends.
  RF_ASSIGN_OR_RETURN(Subprocess child, Execute(options, [] {
                        if (setsid() < 0 || fork() != 0) return false;
                        const int nothing = open("/dev/null", O_RDWR);
                        dup2(nothing, STDIN_FILENO);
                        dup2(nothing, STDOUT_FILENO);
                        CloseFrom(STDERR_FILENO + 1);
                        return true;
                      }));
  child.WaitUntil(After(std::chrono::minutes(1)));
  return absl::OkStatus();
}

absl::StatusOr<Subprocess> Subprocess::Fork(const std::function<int()>& main) {
  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) return ErrnoError("cannot start a process");
  if (pid > 0) return Subprocess(pid);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  _exit(getppid() == parent ? main() : 1);
}

Subprocess& Subprocess::operator=(Subprocess&& other) noexcept {
  std::swap(pid_, other.pid_);
  std::swap(exit_, other.exit_);
  return *this;
}

Subprocess::~Subprocess() {
  if (pid_ == 0) return;
  Signal(SIGKILL);
  WaitUntil(After(std::chrono::minutes(1)));
}

void Subprocess::Signal(int signal) const {
  if (pid_ != 0 && !exit_) kill(pid_, signal);
}

std::optional<Subprocess::Exit> Subprocess::WaitUntil(Time deadline) {
  while (!exit_) {
    int status = 0;
    const pid_t ended = waitpid(pid_, &status, WNOHANG);
    if (ended == pid_) {
      exit_ = WIFSIGNALED(status) ? Exit{.signal = WTERMSIG(status)} : Exit{WEXITSTATUS(status)};
    } else if (ended < 0) {
      exit_ = Exit{};  // SIGCHLD is ignored, so the system has reaped the child.
    } else if (Clock::now() >= deadline) {
      break;
    } else {
      std::this_thread::sleep_for(Duration(2));
    }
  }
  return exit_;
}

absl::StatusOr<std::string> FindProgram(const std::string& name, const std::string& path) {
  if (name.find('/') != std::string::npos) return name;
  for (const absl::string_view folder : absl::StrSplit(path, ':')) {
    std::string file = Cat(folder.empty() ? "." : folder, "/", name);
    std::error_code error;
    if (std::filesystem::is_regular_file(file, error) && access(file.c_str(), X_OK) == 0)
      return file;
  }
  return NotFound("there is no program ", Quote(name), " on PATH");
}

absl::StatusOr<std::string> OwnExecutable() {
  std::error_code error;
  const std::filesystem::path path = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) return NotFound("cannot find this program's path: ", error.message());
  return path.string();
}

}  // namespace rowfleet
