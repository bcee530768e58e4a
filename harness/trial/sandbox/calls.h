// The system calls through which a job can change files or reach a server, and what may be done about one.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/descriptor.h"
#include "model/protection.h"

namespace crashbisect::trial {

enum class CallKind {
  open,
  read,  // looks at a file, and changes nothing
  enter,
  execute,
  status,
  extended_status,
  read_link,
  working_folder,
  list,
  make_folder,
  make_node,
  make_link,
  hard_link,
  remove,
  remove_folder,
  rename,
  truncate,
  change_owner,  // or the mode: only the file's owner may
  change_attributes,
  bind,
  connect,
  io_uring,
  unsupported,  // it would get around the view
};

// Each int in these three is the index of an argument, or -1 if the call has no such argument.
struct PathArgument {
  int folder = -1;  // a descriptor; without a path, the call is about that file itself
  int path = -1;
};

// Memory that the kernel reads or writes, other than a path to a file.
struct BufferArgument {
  enum class Use { text, input, output };
  int index = -1;
  Use use = Use::text;
  int size_index = -1;
  size_t size = 0;  // if no argument gives it
};

struct SystemCall {
  long number = 0;
  const char* name = "";
  CallKind kind = CallKind::read;
  PathArgument file{};
  int flags = -1;  // O_ flags for `open`, RENAME_ flags for `rename`, and AT_ flags for the others
  bool follows_links = true;
  PathArgument second{};
  long by_path = -1;  // for a call that takes a descriptor: the one that does the same to a path
  std::array<BufferArgument, 2> buffers{};
};

std::span<const SystemCall> system_calls();
const SystemCall* find_system_call(long number);

using CallArguments = std::array<std::uint64_t, 6>;

// A thread of the job that waits in a system call.
class Caller {
 public:
  Caller(pid_t task, long number, const CallArguments& arguments)
      : task(task), number(number), arguments(arguments) {}

  [[nodiscard]] int integer(int index) const { return index < 0 ? 0 : static_cast<int>(arguments[index]); }
  // False if the kernel doesn't let us at the job's memory.
  [[nodiscard]] bool is_readable() const { return memory() >= 0; }
  // These three fail if the address is bad.
  [[nodiscard]] std::optional<std::string> read_text(std::uint64_t address) const;
  [[nodiscard]] std::optional<std::string> read(std::uint64_t address, size_t size) const;
  [[nodiscard]] bool write(std::uint64_t address, std::string_view bytes) const;
  // "/proc/TASK/" and `name`.
  [[nodiscard]] std::string proc_path(const std::string& name) const;
  // The kernel's name for an open file, or for the working folder if `descriptor` is AT_FDCWD.
  [[nodiscard]] std::string path_of(int descriptor) const;

  pid_t task;
  long number;
  CallArguments arguments;

 private:
  [[nodiscard]] int memory() const;

  mutable std::optional<Descriptor> memory_;
};

// The call goes on as it is.
struct Proceed {};

// The call isn't made, and returns `value`: a result, or a negative errno.
struct Answer {
  long value = 0;
  std::optional<off_t> position{};  // the descriptor in the first argument moves here
};

// Another call is made in its place.
struct Redirect {
  long number = 0;
  CallArguments arguments{};
  std::map<int, std::string> data{};  // by index: the bytes that an argument points to instead
  // To execute a script: the words that replace the first of the program's arguments.
  std::vector<std::string> first_words{};
  std::string file{};  // as the job knows it, for messages
};

// The trial is stopped before the call.
struct Refusal {
  RefusalKind kind = RefusalKind::not_private;
  std::string reason{};
};

using Decision = std::variant<Proceed, Answer, Redirect, Refusal>;

// The bytes of a value, to be written to a job's memory.
template <typename Value>
std::string_view bytes_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

}  // namespace crashbisect::trial
