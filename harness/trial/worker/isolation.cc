#include "trial/worker/isolation.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdint>
#include <set>

#include "base/descriptor.h"
#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "inspect/procfs.h"

namespace crashbisect::trial {
namespace {

// What trials write goes to a file system in memory. It needs a mount point only while it is set up, and
// nothing that is set up lies below this one.
#define STAGING_FOLDER "/sys"

bool lies_in(const std::string& path, const std::string& folder) {
  return (path + "/").starts_with(folder == "/" ? folder : folder + "/");
}

// An overlay would hide what is mounted below its folder.
bool has_mounts_below(const std::string& folder) {
  constexpr size_t mount_point_field = 4;
  return std::ranges::any_of(
      split_lines(inspect::kernel_file("/proc/self/mountinfo")), [&](const auto& line) {
        const std::string point = replace_all(split(line, ' ').at(mount_point_field), "\\040", " ");
        return point != folder && lies_in(point, folder);
      });
}

bool write_whole_file(const char* path, std::string_view content) {
  const Descriptor file(open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0755));
  return file && write(file.get(), content.data(), content.size()) == std::ssize(content);
}

// mount_setattr came with Linux 5.12, and older C libraries lack its declarations.
bool set_read_only(const char* path, bool read_only, bool recursive) {
  constexpr long mount_setattr = 442;
  constexpr unsigned at_recursive = 0x8000;
  const std::array<std::uint64_t, 4> set_and_clear{read_only ? 1U : 0U, read_only ? 0U : 1U};
  return syscall(mount_setattr, AT_FDCWD, path, recursive ? at_recursive : 0U, set_and_clear.data(),
                 sizeof(set_and_clear)) == 0;
}

bool start_loopback() {
  const Descriptor any(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  std::ranges::copy("lo", static_cast<char*>(request.ifr_name));
  request.ifr_flags = IFF_UP;
  return any && ioctl(any.get(), SIOCSIFFLAGS, &request) == 0;
}

// Lets the folder take writes that go elsewhere. Where that fails it stays read-only, which is as safe.
void cover_with_overlay(const char* folder) {
  struct stat below {};
  if (chdir(folder) != 0 || stat(".", &below) != 0) return;
  if (mount("scratch", STAGING_FOLDER, "tmpfs", 0, nullptr) != 0) return;
  if (mkdir(STAGING_FOLDER "/upper", 0700) == 0 && mkdir(STAGING_FOLDER "/work", 0700) == 0) {
    // The overlay's top folder takes these from the upper one. In a user namespace only we can own it.
    chmod(STAGING_FOLDER "/upper", below.st_mode);
    [[maybe_unused]] const int ignored = chown(STAGING_FOLDER "/upper", below.st_uid, below.st_gid);
#define LAYERS "lowerdir=.,upperdir=" STAGING_FOLDER "/upper,workdir=" STAGING_FOLDER "/work"
    if (mount("overlay", folder, "overlay", 0, LAYERS ",userxattr") != 0)
      mount("overlay", folder, "overlay", 0, LAYERS);
  }
  umount2(STAGING_FOLDER, MNT_DETACH);
}

}  // namespace

Isolation::Isolation(const Launch& request)
    : user_map_(fmt::format("{0} {0} 1", geteuid())),
      group_map_(fmt::format("{0} {0} 1", getegid())),
      in_trial_folder_(request.cwd.empty()) {
  std::vector<std::string> wanted{"/tmp", "/var/tmp", "/dev/shm", request.cwd,
                                  variable("TMPDIR").value_or("")};
  for (const char* name : {"HOME", "TMPDIR", "XDG_CACHE_HOME"}) {
    if (request.variables.contains(name)) wanted.push_back(request.variables.at(name));
  }
  std::set<std::string> folders;
  for (const std::string& path : wanted) {
    std::error_code missing;
    const std::string folder = fs::canonical(path, missing);
    if (!missing && fs::is_directory(folder) && !has_mounts_below(folder)) folders.insert(folder);
    if (lies_in(folder, "/run")) hides_run_ = false;
  }
  // A folder sorts before those inside it.
  for (const std::string& folder : folders) {
    if (std::ranges::none_of(scratch_folders_, [&](const auto& outer) { return lies_in(folder, outer); }))
      scratch_folders_.push_back(folder);
  }
  if (in_trial_folder_) return;
  for (const auto& [name, content] : request.written_files) {
    const fs::path path = fs::path(request.cwd) / name;
    if (fs::is_regular_file(path)) replaced_files_.emplace_back(path, content);
  }
}

int Isolation::enter_namespaces() const {
  constexpr int kinds = CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC;
  // Root does without a user namespace, in which it could neither read others' files nor become them.
  if (unshare(kinds) == 0) return 0;
  const bool entered =
      unshare(kinds | CLONE_NEWUSER) == 0 && write_whole_file("/proc/self/setgroups", "deny") &&
      write_whole_file("/proc/self/uid_map", user_map_) && write_whole_file("/proc/self/gid_map", group_map_);
  return entered ? 0 : errno;
}

int Isolation::replace_files() const {
  for (const auto& [path, content] : replaced_files_) {
    const bool replaced = mount("scratch", STAGING_FOLDER, "tmpfs", 0, nullptr) == 0 &&
                          write_whole_file(STAGING_FOLDER "/file", content) &&
                          mount(STAGING_FOLDER "/file", path.c_str(), nullptr, MS_BIND, nullptr) == 0 &&
                          umount2(STAGING_FOLDER, MNT_DETACH) == 0;
    if (!replaced) return errno;
  }
  return 0;
}

int Isolation::enter() const {
  std::array<char, PATH_MAX> cwd{};
  if (getcwd(cwd.data(), cwd.size()) == nullptr) return errno;
  if (const int error = enter_namespaces()) return error;
  // Private first, so that no mount of ours shows outside.
  if (!start_loopback() || mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
      !set_read_only("/", true, true))
    return errno;
  // CUDA names its threads by writing to /proc, and gives up if it can't. The kernel's settings stay locked.
  if (mount("/proc/sys", "/proc/sys", nullptr, MS_BIND | MS_REC, nullptr) == 0)
    set_read_only("/proc", false, false);

  for (const std::string& folder : scratch_folders_) cover_with_overlay(folder.c_str());
  // The trial's folder is mostly inside one of those. Its home and its temporary folder are beside it.
  if (in_trial_folder_ && access(cwd.data(), W_OK) != 0) {
    std::array<char, PATH_MAX> root{};
    if (chdir(cwd.data()) == 0 && chdir("..") == 0 && getcwd(root.data(), root.size()) != nullptr)
      cover_with_overlay(root.data());
  }
  // The sockets there, such as Docker's and the resolver's, would act on the trial's behalf.
  if (hides_run_ && !std::string_view(cwd.data()).starts_with("/run/"))
    mount("scratch", "/run", "tmpfs", 0, nullptr);
  if (const int error = replace_files()) return error;
  return chdir(cwd.data()) == 0 ? 0 : errno;
}

#undef LAYERS
#undef STAGING_FOLDER

}  // namespace crashbisect::trial
