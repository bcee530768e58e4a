#include "trial/injected/injection.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"
#include "model/delays.h"

namespace crashbisect::trial {
namespace {

constexpr auto readable_by_all = fs::perms::owner_all | fs::perms::group_read | fs::perms::group_exec |
                                 fs::perms::others_read | fs::perms::others_exec;

// LD_PRELOAD has no way to quote, and the loader only warns when it skips a library.
bool can_preload_from(const fs::path& folder) {
  struct statvfs mount {};
  return folder.is_absolute() && folder.string().find_first_of(" :$") == std::string::npos &&
         statvfs(folder.c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) == 0;
}

bool every_user_can_enter(fs::path folder) {
  for (folder = fs::canonical(folder); folder.has_relative_path(); folder = folder.parent_path()) {
    if ((fs::status(folder).permissions() & fs::perms::others_exec) == fs::perms::none) return false;
  }
  return true;
}

// The copy that trials share, unless this trial couldn't load it.
std::optional<fs::path> shared_copy(const Launch& launch, const std::string& name, std::string_view content) {
  if (launch.shared_folder.empty() || !launch.user.empty()) return std::nullopt;
  // Several versions of crashbisect may use one cache.
  const fs::path path = fs::path(launch.shared_folder) / sha256(content).substr(0, 16) / name;
  try {
    if (try_read_file(path) != content) write_file(path, content);
  } catch (const Error&) {
    return std::nullopt;  // a compute node may lack the cache, or have it read-only
  }
  return can_preload_from(path.parent_path()) ? std::optional(fs::canonical(path)) : std::nullopt;
}

void prepend_to(std::string& list, const std::string& entry) {
  list = list.empty() ? entry : entry + ":" + list;
}

}  // namespace

Injection::Injection(Launch& launch) {
  if (!launch.delays.empty()) {
    launch.variables["CRASHBISECT_DELAYS"] = delay_settings(launch.delays);
    launch.variables["CRASHBISECT_DELAY_SEED"] = std::to_string(launch.id);
    preload("delays", launch);
  }
  // AddressSanitizer refuses to start behind another library, unless it is told not to look.
  if (!libraries_.empty()) prepend_to(launch.variables["ASAN_OPTIONS"], "verify_asan_link_order=0");
}

const fs::path& Injection::own_folder() {
  if (own_folder_) return own_folder_->path();
  for (const std::string& parent :
       std::vector<std::string>{variable("TMPDIR").value_or("/tmp"), "/tmp", "/var/tmp", "/dev/shm"}) {
    if (!can_preload_from(parent) || access(parent.c_str(), W_OK) != 0 || !every_user_can_enter(parent))
      continue;
    fs::permissions(own_folder_.emplace(fs::canonical(parent)).path(), readable_by_all);
    return own_folder_->path();
  }
  throw Error("no temporary folder here can hold a library; set TMPDIR to one that isn't mounted noexec");
}

// It goes before the user's own libraries, since an allocator among them doesn't pass its calls on.
void Injection::preload(const std::string& name, Launch& launch) {
  const std::string file = "libcrashbisect-" + name + ".so";
  const std::string_view content = embedded_file("trial/injected/" + file);
  std::optional<fs::path> path = shared_copy(launch, file, content);
  if (!path || !can_preload_from(*path)) {
    path = own_folder() / file;
    write_file(*path, content);
    fs::permissions(*path, readable_by_all);
  }
  prepend_to(launch.variables["LD_PRELOAD"], libraries_.emplace_back(*path));
}

void Injection::collect(Observation& seen) const {
  const auto is_ours = [this](const std::string& path) { return std::ranges::count(libraries_, path) > 0; };
  std::erase_if(seen.libraries, is_ours);
  for (Thread& thread : seen.threads) {
    std::erase_if(thread.native_frames, [&](const NativeFrame& frame) { return is_ours(frame.module); });
  }
}

}  // namespace crashbisect::trial
