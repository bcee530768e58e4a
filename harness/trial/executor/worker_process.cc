#include "trial/executor/worker_process.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/clock.h"
#include "base/error.h"
#include "base/process.h"

namespace crashbisect::trial {

WorkerProcess::WorkerProcess(const std::string& program) {
  // A socket, since writing to a dead worker's pipe would raise SIGPIPE.
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw_errno("cannot start a worker");
  socket_ = Descriptor(ends[0]);
  const Descriptor theirs(ends[1]);
  pid_ = spawn(
      {.argv = {program, "worker"}, .input = theirs.get(), .output = theirs.get(), .errors = STDERR_FILENO});
}

WorkerProcess::~WorkerProcess() { dismiss(); }

void WorkerProcess::send(std::string_view line) {
  while (!line.empty()) {
    const ssize_t sent = ::send(socket_.get(), line.data(), line.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    if (sent > 0) line.remove_prefix(sent);
  }
}

void WorkerProcess::dismiss() {
  dismissed_ = true;
  shutdown(socket_.get(), SHUT_WR);
}

std::string WorkerProcess::reap(double deadline) {
  // So that it isn't left waiting to write its last observation.
  shutdown(socket_.get(), SHUT_RDWR);
  const auto status = reap_child(pid_, deadline);
  if (!status) return "stopped answering";
  if (WIFSIGNALED(*status)) return "died of " + signal_name(WTERMSIG(*status));
  const int code = WEXITSTATUS(*status);
  return code > 128 ? "died of " + signal_name(code - 128) : "exited with " + std::to_string(code);
}

std::optional<int> reap_child(pid_t child, double deadline) {
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (monotonic_seconds() >= deadline) return std::nullopt;
    usleep(500);
  }
  return status;
}

}  // namespace crashbisect::trial
