#include "env/git/revision_file.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"
#include "env/git/handles.h"

namespace crashbisect::env {

std::optional<std::string> file_of_revision_name(const std::string& name) {
  const size_t colon = name.rfind(':');
  std::error_code ignored;
  if (colon == std::string::npos || colon == 0 || fs::exists(name, ignored)) return std::nullopt;
  return name.substr(colon + 1);
}

InputText read_revision_file(const std::string& name) {
  const std::string revision = name.substr(0, name.rfind(':'));
  const fs::path file = name.substr(revision.size() + 1);
  const auto refusal = [&](const std::string& cause) { return UserError(printable(name + ": " + cause)); };
  start_libgit2();
  const auto repository = try_git(git_repository_open_ext, ".", 0U, nullptr);
  if (!repository && !contains(last_git_failure(), "could not find repository"))
    throw refusal(last_git_failure());
  if (!repository || git_repository_is_bare(repository.get()) != 0)
    throw refusal("there is no such file, and the current folder is in no git checkout to read it from");
  if (!try_git(git_revparse_single, repository.get(), revision.c_str()))
    throw refusal(fmt::format(
        "the repository has no revision {}; a shallow clone may need 'git fetch --unshallow'", revision));

  const fs::path top = fs::canonical(git_repository_workdir(repository.get()));
  for (const fs::path& start : {fs::current_path(), top}) {
    const fs::path path = (start / file).lexically_normal();
    const std::string inside = revision + ":" + path.lexically_relative(top).string();
    const auto object = try_git(git_revparse_single, repository.get(), inside.c_str());
    if (!object || git_object_type(object.get()) != GIT_OBJECT_BLOB) continue;
    const auto blob = try_git(git_blob_lookup, repository.get(), git_object_id(object.get()));
    if (!blob) throw Error(printable(name + ": " + last_git_failure()));
    const std::string_view bytes(static_cast<const char*>(git_blob_rawcontent(blob.get())),
                                 git_blob_rawsize(blob.get()));
    return decode_input(bytes, {printable(name), path.parent_path()});
  }
  throw refusal(fmt::format("revision {} has no file {}", revision, file.string()));
}

}  // namespace crashbisect::env
