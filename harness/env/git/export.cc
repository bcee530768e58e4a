#include "env/git/export.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "env/git/mirror.h"

namespace crashbisect::env {
namespace {

struct SubmoduleEntry {
  std::string name{};
  std::string path{};
  std::string url{};
};

// Path -> what the .gitmodules in `folder` says of it.
std::map<std::string, SubmoduleEntry> read_gitmodules(const fs::path& folder) {
  std::map<std::string, SubmoduleEntry> by_name;
  const auto note = [](const git_config_entry* setting, void* payload) {
    const std::string key = std::string(setting->name).substr(std::string_view("submodule.").size());
    const std::string name = key.substr(0, key.rfind('.'));
    SubmoduleEntry& entry = (*static_cast<std::map<std::string, SubmoduleEntry>*>(payload))[name];
    entry.name = name;
    (key.ends_with(".url") ? entry.url : entry.path) = setting->value ? setting->value : "";
    return 0;
  };
  if (const auto config = try_git(git_config_open_ondisk, (folder / ".gitmodules").c_str())) {
    git_config_foreach_match(config.get(), R"(^submodule\..+\.(path|url)$)", note, &by_name);
  }
  std::map<std::string, SubmoduleEntry> by_path;
  for (const auto& [name, entry] : by_name) by_path[entry.path] = entry;
  return by_path;
}

std::string resolve_submodule_url(std::string base, std::string url) {
  if (!url.starts_with("./") && !url.starts_with("../")) return url;
  while (base.ends_with('/')) base.pop_back();
  char joint = '/';
  while (url.starts_with("./") || url.starts_with("../")) {
    const size_t last = base.find_last_of("/:");
    if (url.starts_with("../") && last != std::string::npos) {
      joint = base[last];
      base.erase(last);
    }
    url.erase(0, url.find('/') + 1);
  }
  return base + joint + url;
}

std::optional<Unbuildable> export_submodule(const GitSource& parent, const SubmoduleEntry& entry,
                                            const std::string& id, const fs::path& folder) {
  std::vector<std::string> locations{fs::path(git_repository_commondir(parent.get())) / "modules" /
                                     entry.name};
  if (const char* top = git_repository_workdir(parent.get()))
    locations.push_back(fs::path(top) / entry.path / ".git");
  locations.push_back(resolve_submodule_url(parent.origin(), entry.url));
  for (const std::string& location : locations) {
    const bool usable = is_remote_repository(location) || try_git(git_repository_open_ext, location.c_str(),
                                                                  GIT_REPOSITORY_OPEN_NO_SEARCH, nullptr);
    if (!usable) continue;
    GitSource source(location, parent.cache());
    if (const auto commit = source.find(id)) return export_commit(source, *commit, folder);
  }
  return Unbuildable{fmt::format("the submodule {} is at {}, which its repository doesn't have",
                                 printable(entry.path), id.substr(0, 12))};
}

// Every file is created anew, so nothing is ever written through a link that the tree itself made.
class TreeWriter {
 public:
  TreeWriter(const GitSource& source, fs::path top) : source_(source), top_(std::move(top)) {}

  void write_tree(const git_oid& id, const fs::path& below) {
    const auto tree = try_git(git_tree_lookup, source_.get(), &id);
    if (!tree) source_.fail();
    check_written(::mkdir((top_ / below).c_str(), 0777) == 0, below);
    for (size_t nth = 0; nth < git_tree_entrycount(tree.get()); ++nth) {
      check_interrupt();
      const git_tree_entry* entry = git_tree_entry_byindex(tree.get(), nth);
      const std::string name = git_tree_entry_name(entry);
      if (name == "." || name == ".." || lower(name) == ".git" || contains(name, "/")) {
        throw Error(
            fmt::format("{} holds a file called '{}', which git forbids", source_.shown(), printable(name)));
      }
      const git_filemode_t mode = git_tree_entry_filemode(entry);
      if (mode == GIT_FILEMODE_TREE) {
        write_tree(*git_tree_entry_id(entry), below / name);
      } else if (mode == GIT_FILEMODE_COMMIT) {
        submodules_[below / name] = git_id_text(*git_tree_entry_id(entry));
      } else {
        write_blob(*git_tree_entry_id(entry), mode, below / name);
      }
    }
  }

  // Path -> commit.
  [[nodiscard]] const std::map<std::string, std::string>& submodules() const { return submodules_; }

 private:
  void check_written(bool written, const fs::path& below) const {
    if (!written) throw_errno("cannot write " + printable((top_ / below).string()));
  }

  void write_blob(const git_oid& id, git_filemode_t mode, const fs::path& below) const {
    const auto blob = try_git(git_blob_lookup, source_.get(), &id);
    if (!blob) source_.fail();
    const std::string_view content(static_cast<const char*>(git_blob_rawcontent(blob.get())),
                                   git_blob_rawsize(blob.get()));
    const fs::path path = top_ / below;
    if (mode == GIT_FILEMODE_LINK)
      return check_written(::symlink(std::string(content).c_str(), path.c_str()) == 0, below);
    const Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                 mode == GIT_FILEMODE_BLOB_EXECUTABLE ? 0777 : 0666));
    check_written(file && write_all(file.get(), content), below);
  }

  const GitSource& source_;
  fs::path top_;
  std::map<std::string, std::string> submodules_;
};

}  // namespace

std::optional<Unbuildable> export_commit(const GitSource& source, const git_commit& commit,
                                         const fs::path& folder) {
  TreeWriter writer(source, folder);
  writer.write_tree(*git_commit_tree_id(&commit), "");
  const std::map<std::string, SubmoduleEntry> described = read_gitmodules(folder);
  for (const auto& [path, id] : writer.submodules()) {
    const auto entry = described.find(path);
    if (entry == described.end()) {
      make_folders(folder / path);  // as git leaves it
    } else if (auto refusal = export_submodule(source, entry->second, id, folder / path)) {
      return refusal;
    }
  }
  return std::nullopt;
}

}  // namespace crashbisect::env
