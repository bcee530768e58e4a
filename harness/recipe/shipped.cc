#include "recipe/shipped.h"

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "recipe/load.h"

namespace crashbisect::recipe {
namespace {

std::vector<std::string> embedded_names_between(std::string_view prefix, std::string_view suffix) {
  std::vector<std::string> names;
  for (const EmbeddedFile& file : embedded_files()) {
    if (!file.name.starts_with(prefix) || !file.name.ends_with(suffix)) continue;
    names.emplace_back(file.name.substr(prefix.size(), file.name.size() - prefix.size() - suffix.size()));
  }
  return names;
}

}  // namespace

std::vector<std::string> shipped_recipe_names() { return embedded_names_between("recipes/", "/recipe.yaml"); }

std::vector<std::string> shipped_environment_names() { return embedded_names_between("envs/", ".yaml"); }

std::optional<std::string> unpack_shipped(const std::string& name, const std::string& cache) {
  std::vector<EmbeddedFile> files;
  std::string digests;
  for (const EmbeddedFile& file : embedded_files()) {
    if (!file.name.starts_with("recipes/") && !file.name.starts_with("envs/")) continue;
    files.push_back(file);
    digests += sha256(file.name) + sha256(file.content);
  }
  if (std::ranges::count(files, name, &EmbeddedFile::name) == 0) return std::nullopt;

  // Each file is written atomically, and every reader checks all of them, which also restores an edited copy.
  const fs::path folder = fs::absolute(cache) / "recipes" / sha256(digests).substr(0, 16);
  for (const EmbeddedFile& file : files) {
    if (try_read_file(folder / file.name) != file.content) write_file(folder / file.name, file.content);
  }
  return (folder / name).string();
}

}  // namespace crashbisect::recipe
