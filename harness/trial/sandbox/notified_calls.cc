#include "trial/sandbox/notified_calls.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "inspect/procfs.h"
#include "trial/sandbox/notifications.h"

namespace crashbisect::trial {
namespace {

constexpr long pidfd_open_call = 434;
constexpr long pidfd_getfd_call = 438;
// No extended attribute, or list of them, is larger.
constexpr size_t largest_buffer = 65536;

unsigned long octal_field(const std::string& file, std::string_view key) {
  return std::strtoul(inspect::field_of(inspect::kernel_file(file), key).c_str(), nullptr, 8);
}

// Until the end of the scope, what we create is as the caller would have created it.
class CallersRights {
 public:
  CallersRights(const Caller& caller, const std::optional<Account>& account)
      : mask_(umask(octal_field(caller.proc_path("status"), "Umask"))) {
    if (!account) return;
    setfsgid(account->group);
    setfsuid(account->user);
  }
  CallersRights(const CallersRights&) = delete;
  ~CallersRights() {
    umask(mask_);
    setfsuid(geteuid());
    setfsgid(getegid());
  }

 private:
  mode_t mask_;
};

class NotifiedCall {
 public:
  NotifiedCall(int listener, std::uint64_t id, const Caller& caller)
      : listener_(listener), id_(id), caller_(caller) {}

  void proceed() const {
    notify::Response response{id_, 0, 0, notify::proceed};
    if (ioctl(listener_, notify::respond, &response) != 0 && errno == EINVAL)
      throw Refusal{.reason = "an untraced job can be kept from doing harm only on Linux 5.9 or later"};
  }

  void answer(const Answer& answer) const {
    if (answer.position) move_descriptor(*answer.position);
    notify::Response response{id_, std::max(answer.value, 0L),
                              static_cast<std::int32_t>(std::min(answer.value, 0L)), 0};
    ioctl(listener_, notify::respond, &response);
  }

  // Returns what the caller's own call should.
  [[nodiscard]] long make(Redirect other, const std::optional<Account>& account) const {
    const SystemCall& call = *find_system_call(other.number);
    struct stat file {};
    // Opening a pipe waits for its other end, which would wait for us.
    const bool may_wait = call.kind == CallKind::open &&
                          stat(other.data.begin()->second.c_str(), &file) == 0 && S_ISFIFO(file.st_mode);
    if (call.kind == CallKind::enter || call.kind == CallKind::execute || call.number == SYS_sendto ||
        may_wait)
      refuse(other);
    const bool uses_socket = call.kind == CallKind::bind || call.kind == CallKind::connect;
    const Descriptor socket = uses_socket ? borrow_descriptor(caller_.integer(0)) : Descriptor();
    if (uses_socket && !socket) refuse(other);
    if (uses_socket) other.arguments[0] = socket.get();
    // The kernel doesn't hand over a descriptor that is only a path.
    if (call.kind == CallKind::open && call.flags >= 0) other.arguments[call.flags] &= ~std::uint64_t{O_PATH};

    const CallArguments addresses = other.arguments;
    if (!read_buffers(call, other)) return -EFAULT;
    CallArguments& given = other.arguments;
    for (auto& [index, bytes] : other.data) given[index] = reinterpret_cast<std::uintptr_t>(bytes.data());
    long result = 0;
    {
      const CallersRights rights(caller_, account);
      result = syscall(call.number, given[0], given[1], given[2], given[3], given[4], given[5]);
      if (result < 0) return -errno;
    }
    for (const BufferArgument& buffer : call.buffers) {
      if (buffer.use != BufferArgument::Use::output || !other.data.contains(buffer.index)) continue;
      const std::string_view bytes = other.data[buffer.index];
      if (!caller_.write(addresses[buffer.index], buffer.size_index < 0 ? bytes : bytes.substr(0, result)))
        return -EFAULT;
    }
    if (call.kind != CallKind::open) return result;
    return hand_over(Descriptor(static_cast<int>(result)), caller_.integer(call.flags) & O_CLOEXEC);
  }

 private:
  [[noreturn]] void refuse(const Redirect& other) const {
    throw Refusal{.reason = fmt::format("the job calls {} on {}, which it has made or changed, and a private "
                                        "view can follow that only in a traced job",
                                        find_system_call(other.number)->name, other.file)};
  }

  [[nodiscard]] bool read_buffers(const SystemCall& call, Redirect& other) const {
    for (const BufferArgument& buffer : call.buffers) {
      if (buffer.index < 0 || other.arguments[buffer.index] == 0) continue;
      if (buffer.size_index >= 0)
        other.arguments[buffer.size_index] =
            std::min<size_t>(other.arguments[buffer.size_index], largest_buffer);
      const std::uint64_t address = other.arguments[buffer.index];
      const size_t size = buffer.size_index < 0 ? buffer.size : other.arguments[buffer.size_index];
      const auto bytes =
          buffer.use == BufferArgument::Use::text ? caller_.read_text(address) : caller_.read(address, size);
      if (!bytes) return false;
      other.data[buffer.index] = *bytes;
    }
    return true;
  }

  [[nodiscard]] Descriptor borrow_descriptor(int theirs) const {
    const pid_t process = inspect::task_status(caller_.task).value_or(inspect::TaskStatus{}).process;
    const Descriptor handle(static_cast<int>(syscall(pidfd_open_call, process, 0)));
    return Descriptor(static_cast<int>(syscall(pidfd_getfd_call, handle.get(), theirs, 0)));
  }

  // Returns the caller's number for the file, which is `theirs` unless that is negative.
  long hand_over(const Descriptor& ours, unsigned open_flags, int theirs = -1) const {
    notify::NewDescriptor request{id_, theirs < 0 ? 0 : notify::replace_descriptor,
                                  static_cast<std::uint32_t>(ours.get()),
                                  static_cast<std::uint32_t>(std::max(theirs, 0)), open_flags};
    const int result = ioctl(listener_, notify::add_descriptor, &request);
    if (result < 0 && errno == EINVAL)
      throw Refusal{.reason = "an untraced job can be kept from doing harm only on Linux 5.9 or later"};
    return result < 0 ? -errno : result;
  }

  // We can't move the caller's descriptor, so it is replaced by one that is at the position.
  void move_descriptor(off_t position) const {
    const std::string number = std::to_string(caller_.integer(0));
    const Descriptor moved(
        open(caller_.proc_path("fd/" + number).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!moved || lseek(moved.get(), position, SEEK_SET) < 0) return;
    hand_over(moved, octal_field(caller_.proc_path("fdinfo/" + number), "flags") & O_CLOEXEC,
              caller_.integer(0));
  }

  int listener_;
  std::uint64_t id_;
  const Caller& caller_;
};

}  // namespace

std::optional<Refusal> answer_notification(int listener, const Decider& decide,
                                           const std::optional<Account>& account) {
  notify::Request request{};
  if (ioctl(listener, notify::receive, &request) != 0) return std::nullopt;  // the caller has been killed
  CallArguments arguments{};
  std::ranges::copy(request.call.args, arguments.begin());
  const Caller caller(static_cast<pid_t>(request.task), request.call.nr, arguments);
  const Decision decision = decide(request.call.arch == own_processor ? &caller : nullptr);
  const NotifiedCall call(listener, request.id, caller);
  try {
    if (std::holds_alternative<Proceed>(decision)) call.proceed();
    if (const auto* answer = std::get_if<Answer>(&decision)) call.answer(*answer);
    if (const auto* other = std::get_if<Redirect>(&decision)) call.answer({call.make(*other, account)});
  } catch (const Refusal& refusal) {
    return refusal;
  }
  return std::nullopt;
}

void ask_for_direct_switches(int listener) { ioctl(listener, notify::set_flags, notify::switch_directly); }

}  // namespace crashbisect::trial
