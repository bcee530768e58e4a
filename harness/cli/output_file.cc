#include "cli/output_file.h"

#include <fmt/format.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "base/error.h"
#include "base/text.h"
#include "cli/prompt.h"
#include "env/installer.h"

namespace crashbisect::cli {
namespace {

constexpr const char* written_hash_attribute = "user.crashbisect.sha256";

// The stamp that each file had when the user agreed to replace it.
std::map<fs::path, std::string>& agreed_outputs() {
  static std::map<fs::path, std::string> stamps;
  return stamps;
}

// A device or a pipe loses nothing by a write, and the shell has already emptied a file behind /dev/stdout.
bool is_output_stream(const fs::path& path) {
  const std::string name = path;
  std::error_code missing;
  return fs::is_other(path, missing) || name.starts_with("/dev/std") || name.starts_with("/dev/fd/") ||
         name.starts_with("/proc/self/fd/");
}

// Where the links lead, even if no file is there yet.
fs::path real_output_path(const fs::path& path) {
  constexpr int most_links = 40;  // as in the kernel
  fs::path file = fs::absolute(path);
  std::error_code failure;
  for (int count = 0; count < most_links && fs::is_symlink(file, failure); ++count)
    file = file.parent_path() / fs::read_symlink(file);
  file = fs::weakly_canonical(file, failure);
  if (failure) throw UserError(fmt::format("cannot write {}: {}", path.string(), failure.message()));
  return file;
}

// Changes when the file is written. The user may name a huge file by mistake, so it isn't read.
std::string output_stamp(const fs::path& file) {
  std::error_code gone;
  return fmt::format("{} {}", fs::file_size(file, gone),
                     fs::last_write_time(file, gone).time_since_epoch().count());
}

fs::path hash_file_in_cache(const fs::path& file) {
  return fs::path(env::default_cache_folder()) / ".crashbisect-outputs" / sha256(file.string());
}

std::optional<std::string> written_hash_of(const fs::path& file) {
  std::string hash = sha256("");
  if (getxattr(file.c_str(), written_hash_attribute, hash.data(), hash.size()) == std::ssize(hash))
    return hash;
  return try_read_file(hash_file_in_cache(file));
}

bool may_replace_output(const fs::path& file) {
  if (!fs::exists(file)) return true;
  const auto agreed = agreed_outputs().find(file);
  if (agreed != agreed_outputs().end() && agreed->second == output_stamp(file)) return true;
  const std::optional<std::string> hash = written_hash_of(file);
  const std::optional<std::string> content = hash ? try_read_file(file) : std::nullopt;
  return content && sha256(*content) == hash;
}

void refuse_unwritable_output(const fs::path& path, const fs::path& file) {
  if (fs::is_directory(file))
    throw UserError(fmt::format("{} is a folder; name a file to write", path.string()));
  fs::path folder = file.parent_path();
  while (!fs::exists(folder)) folder = folder.parent_path();
  if (access((folder / ".").c_str(), W_OK) != 0)
    throw UserError(fmt::format("cannot write {}: {}", path.string(), std::strerror(errno)));
}

// The file gets its content and its attribute at once, so that it stays ours even if we are killed.
void replace_output(const fs::path& file, std::string_view content) {
  const std::string hash = sha256(content);
  const fs::path draft = fmt::format("{}.{}.draft", file.string(), getpid());
  write_file(draft, content);
  const bool has_hash = setxattr(draft.c_str(), written_hash_attribute, hash.data(), hash.size(), 0) == 0;
  if (std::rename(draft.c_str(), file.c_str()) != 0) {
    const std::string cause = std::strerror(errno);
    unlink(draft.c_str());
    throw Error(fmt::format("cannot write {}: {}", file.string(), cause));
  }
  if (has_hash) return;
  try {
    write_file(hash_file_in_cache(file), hash);
  } catch (const Error&) {
    agreed_outputs()[file] = output_stamp(file);  // the next command will ask, but this one needn't
  }
}

}  // namespace

Option overwrite_option(bool& target) {
  return {"--overwrite", "", "Don't ask before replacing a file that crashbisect didn't write", &target};
}

void reserve_output(const fs::path& path, Overwrite overwrite) {
  if (is_output_stream(path)) return;
  const fs::path file = real_output_path(path);
  refuse_unwritable_output(path, file);
  if (may_replace_output(file)) return;
  const std::string stamp = output_stamp(file);
  if (overwrite == Overwrite::ask) {
    const std::string problem =
        fmt::format("{} exists already, and crashbisect didn't write it or it was edited since",
                    printable(path.string()));
    if (!can_ask())
      throw UserError(problem + "; move it away, or start the command with another file or with --overwrite");
    if (!ask_yes_or_no(problem + ". Replace it?"))
      throw UserError(fmt::format("{} is left as it is; name another file", path.string()));
  }
  agreed_outputs()[file] = stamp;
}

void reserve_outputs_in(const fs::path& folder, Overwrite overwrite) {
  if (!fs::exists(folder)) return;
  if (!fs::is_directory(folder))
    throw UserError(fmt::format("{} must be a folder; move it away, or name another file", folder.string()));
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    // Python leaves bytecode beside the modules that we wrote.
    if (!entry.is_directory() && entry.path().extension() != ".pyc") reserve_output(entry.path(), overwrite);
  }
}

fs::path write_output(const fs::path& path, std::string_view content) {
  if (is_output_stream(path)) {
    write_file(path, content);
    return path;
  }
  fs::path free = path;
  for (int number = 1; !may_replace_output(real_output_path(free)); ++number)
    free =
        path.parent_path() / fmt::format("{}.{}{}", path.stem().string(), number, path.extension().string());
  replace_output(real_output_path(free), content);
  static std::set<fs::path> said;
  if (free != path && said.insert(free).second) {
    const std::string text = fmt::format("{} has changed and is left as it is. The result is in {}.\n",
                                         path.string(), free.string());
    std::fputs(printable(text).c_str(), stderr);
  }
  return free;
}

void remove_output(const fs::path& path) {
  if (fs::is_regular_file(fs::symlink_status(path)) && may_replace_output(real_output_path(path)))
    fs::remove(path);
}

}  // namespace crashbisect::cli
