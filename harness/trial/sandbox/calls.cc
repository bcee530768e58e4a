#include "trial/sandbox/calls.h"

#include <fcntl.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>
#include <utime.h>

#include <algorithm>
#include <climits>

#include "trial/sandbox/file_view.h"

namespace crashbisect::trial {
namespace {

using Use = BufferArgument::Use;

constexpr PathArgument plain_path{.path = 0};
constexpr PathArgument path_at{.folder = 0, .path = 1};
constexpr PathArgument open_file{.folder = 0};
constexpr std::array<BufferArgument, 2> link_text{{{0, Use::text}}};
constexpr std::array<BufferArgument, 2> attribute_in{{{1, Use::text}, {2, Use::input, 3}}};
constexpr std::array<BufferArgument, 2> attribute_out{{{1, Use::text}, {2, Use::output, 3}}};
constexpr std::array<BufferArgument, 2> attribute_name{{{1, Use::text}}};
constexpr std::array<BufferArgument, 2> attribute_list{{{1, Use::output, 2}}};

constexpr std::array<BufferArgument, 2> fixed_buffer(int index, Use use, size_t size) {
  return {{{index, use, -1, size}}};
}

// Newer calls have the same number on every processor, and older C libraries lack their names.
#define NUMBERED_CALL(call, value, what) .number = (value), .name = #call, .kind = CallKind::what
#define CALL(call, what) NUMBERED_CALL(call, SYS_##call, what)

// clang-format off
constexpr SystemCall known_calls[] = {
    {CALL(openat, open), .file = path_at, .flags = 2},
    {CALL(faccessat, read), .file = path_at},
    {NUMBERED_CALL(faccessat2, 439, read), .file = path_at, .flags = 3},
    {CALL(statfs, read), .file = plain_path, .buffers = fixed_buffer(1, Use::output, sizeof(struct statfs))},
    {CALL(getxattr, read), .file = plain_path, .buffers = attribute_out},
    {CALL(lgetxattr, read), .file = plain_path, .follows_links = false, .buffers = attribute_out},
    {CALL(listxattr, read), .file = plain_path, .buffers = attribute_list},
    {CALL(llistxattr, read), .file = plain_path, .follows_links = false, .buffers = attribute_list},
    {CALL(inotify_add_watch, enter), .file = {.path = 1}},
    {CALL(chdir, enter), .file = plain_path},
    {CALL(execve, execute), .file = plain_path},
    {CALL(execveat, execute), .file = path_at, .flags = 4},
    {CALL(newfstatat, status), .file = path_at, .flags = 3},
    {CALL(statx, extended_status), .file = path_at, .flags = 2},
    {CALL(readlinkat, read_link), .file = path_at, .follows_links = false},
    {CALL(getcwd, working_folder)},
    {CALL(getdents64, list), .file = open_file},
    {CALL(mkdirat, make_folder), .file = path_at, .follows_links = false},
    {CALL(mknodat, make_node), .file = path_at, .follows_links = false},
    {CALL(symlinkat, make_link), .file = {1, 2}, .follows_links = false, .buffers = link_text},
    {CALL(linkat, hard_link), .file = path_at, .flags = 4, .follows_links = false, .second = {2, 3}},
    {CALL(unlinkat, remove), .file = path_at, .flags = 2, .follows_links = false},
    {CALL(renameat, rename), .file = path_at, .follows_links = false, .second = {2, 3}},
    {CALL(renameat2, rename), .file = path_at, .flags = 4, .follows_links = false, .second = {2, 3}},
    {CALL(truncate, truncate), .file = plain_path},
    {CALL(fchmodat, change_owner), .file = path_at},
    {NUMBERED_CALL(fchmodat2, 452, change_owner), .file = path_at, .flags = 3},
    {CALL(fchmod, change_owner), .file = open_file, .by_path = SYS_fchmodat},
    {CALL(fchownat, change_owner), .file = path_at, .flags = 4},
    {CALL(fchown, change_owner), .file = open_file, .by_path = SYS_fchownat},
    {CALL(utimensat, change_attributes), .file = path_at, .flags = 3,
     .buffers = fixed_buffer(2, Use::input, 2 * sizeof(timespec))},
    {CALL(setxattr, change_attributes), .file = plain_path, .buffers = attribute_in},
    {CALL(lsetxattr, change_attributes), .file = plain_path, .follows_links = false, .buffers = attribute_in},
    {CALL(fsetxattr, change_attributes), .file = open_file, .by_path = SYS_setxattr},
    {CALL(removexattr, change_attributes), .file = plain_path, .buffers = attribute_name},
    {CALL(lremovexattr, change_attributes), .file = plain_path, .follows_links = false,
     .buffers = attribute_name},
    {CALL(fremovexattr, change_attributes), .file = open_file, .by_path = SYS_removexattr},
    {CALL(bind, bind), .file = {.path = 1}},
    {CALL(connect, connect), .file = {.path = 1}},
    {CALL(sendto, connect), .file = {.path = 4}},
    {NUMBERED_CALL(io_uring_setup, 425, io_uring)},
    {CALL(mount, unsupported), .file = {.path = 1}},
    {CALL(umount2, unsupported), .file = plain_path},
    {NUMBERED_CALL(move_mount, 429, unsupported), .file = {2, 3}},
    {CALL(chroot, unsupported), .file = plain_path},
    {CALL(pivot_root, unsupported), .file = plain_path},
    {CALL(swapon, unsupported), .file = plain_path},
    {CALL(acct, unsupported), .file = plain_path},
    {CALL(open_by_handle_at, unsupported)},
    {CALL(setns, unsupported)},
#ifdef SYS_open  // AArch64 has only the forms above
    {CALL(open, open), .file = plain_path, .flags = 1},
    {CALL(creat, open), .file = plain_path},
    {CALL(access, read), .file = plain_path},
    {CALL(stat, status), .file = plain_path},
    {CALL(lstat, status), .file = plain_path, .follows_links = false},
    {CALL(readlink, read_link), .file = plain_path, .follows_links = false},
    {CALL(getdents, list), .file = open_file},
    {CALL(mkdir, make_folder), .file = plain_path, .follows_links = false},
    {CALL(mknod, make_node), .file = plain_path, .follows_links = false},
    {CALL(symlink, make_link), .file = {.path = 1}, .follows_links = false, .buffers = link_text},
    {CALL(link, hard_link), .file = plain_path, .follows_links = false, .second = {.path = 1}},
    {CALL(unlink, remove), .file = plain_path, .follows_links = false},
    {CALL(rmdir, remove_folder), .file = plain_path, .follows_links = false},
    {CALL(rename, rename), .file = plain_path, .follows_links = false, .second = {.path = 1}},
    {CALL(chmod, change_owner), .file = plain_path},
    {CALL(chown, change_owner), .file = plain_path},
    {CALL(lchown, change_owner), .file = plain_path, .follows_links = false},
    {CALL(utime, change_attributes), .file = plain_path,
     .buffers = fixed_buffer(1, Use::input, sizeof(utimbuf))},
    {CALL(utimes, change_attributes), .file = plain_path,
     .buffers = fixed_buffer(1, Use::input, 2 * sizeof(timeval))},
    {CALL(futimesat, change_attributes), .file = path_at,
     .buffers = fixed_buffer(2, Use::input, 2 * sizeof(timeval))},
#endif
};
// clang-format on

#undef CALL
#undef NUMBERED_CALL

}  // namespace

std::span<const SystemCall> system_calls() { return known_calls; }

const SystemCall* find_system_call(long number) {
  const SystemCall* call = std::ranges::find(known_calls, number, &SystemCall::number);
  return call == std::end(known_calls) ? nullptr : call;
}

// Unlike process_vm_writev, this file is allowed in every container, and makes the stack grow when we write.
int Caller::memory() const {
  if (!memory_) memory_.emplace(open(proc_path("mem").c_str(), O_RDWR | O_CLOEXEC));
  return memory_->get();
}

std::optional<std::string> Caller::read_text(std::uint64_t address) const {
  std::string text;
  while (text.size() < PATH_MAX) {
    std::array<char, 256> block;
    const ssize_t count =
        pread(memory(), block.data(), block.size(), static_cast<off_t>(address + text.size()));
    if (count <= 0) return std::nullopt;
    const std::string_view bytes(block.data(), count);
    text += bytes.substr(0, bytes.find('\0'));
    if (bytes.find('\0') != std::string_view::npos) break;
  }
  return text;
}

std::optional<std::string> Caller::read(std::uint64_t address, size_t size) const {
  std::string bytes(size, '\0');
  const bool whole = pread(memory(), bytes.data(), size, static_cast<off_t>(address)) == std::ssize(bytes);
  return whole ? std::optional(std::move(bytes)) : std::nullopt;
}

bool Caller::write(std::uint64_t address, std::string_view bytes) const {
  return pwrite(memory(), bytes.data(), bytes.size(), static_cast<off_t>(address)) == std::ssize(bytes);
}

std::string Caller::proc_path(const std::string& name) const {
  return "/proc/" + std::to_string(task) + "/" + name;
}

std::string Caller::path_of(int descriptor) const {
  return read_link(proc_path(descriptor == AT_FDCWD ? "cwd" : "fd/" + std::to_string(descriptor)));
}

}  // namespace crashbisect::trial
