// environment_key and build_environment of context.h.
#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "env/cache/layout.h"
#include "env/cache/tree.h"
#include "env/install_context.h"
#include "env/wheels/install.h"
#include "model/codec.h"

namespace crashbisect::env {
namespace {

// Whether the entry stands for the user's own files. What comes from an index has hashes.
bool is_copied(const LockEntry& entry, const EnvironmentSpec& spec, InstallContext& context) {
  if (spec.copy_of.empty()) return false;
  const Distribution* own = context.original(spec.copy_of).inventory.find(entry.name);
  return own && entry_of(*own) == entry;
}

void copy_original(const fs::path& root, const Lock& lock, const EnvironmentSpec& spec,
                   const Interpreter& python, InstallContext& context) {
  const Inventory& inventory = context.original(spec.copy_of).inventory;
  make_venv(root, python, inventory.inherits ? SitePackages::inherited : SitePackages::own, context.toolbox);
  // A conda environment's native libraries are linked to, unless that would hide them from other users.
  const bool may_link =
      context.toolbox.options().audience == Audience::owner || everyone_can_reach(spec.copy_of);
  std::vector<std::string> command{"copy", root, may_link ? "link" : "copy",
                                   context.earlier_copy(spec.copy_of)};
  for (const auto& distribution : inventory.distributions) {
    const LockEntry* entry = lock.find(distribution.name);
    if (!entry || !is_copied(*entry, spec, context)) command.push_back(distribution.name);
  }
  ask_environment(spec.copy_of, command);
  const auto releases = [](const Inventory& installed) {
    std::map<std::string, std::string> versions;
    for (const auto& one : installed.distributions) versions[one.name] = one.version;
    return versions;
  };
  if (releases(take_inventory(spec.copy_of)) != releases(inventory)) {
    throw Error(
        fmt::format("packages were installed or removed in {} during the run, so a copy of it would "
                    "differ from the earlier ones; put it back as it was",
                    spec.copy_of));
  }
}

}  // namespace

std::string environment_key(const Lock& lock, const EnvironmentSpec& spec, const Interpreter& python,
                            InstallContext& context) {
  std::vector<std::string> parts{encode(lock), python.identity};
  if (context.toolbox.options().audience == Audience::everyone) parts.emplace_back("for everyone");
  if (!spec.copy_of.empty()) parts.push_back(context.original(spec.copy_of).stamp);
  for (const auto& entry : lock.entries) {
    if (entry.kind == EntryKind::local && !is_copied(entry, spec, context))
      parts.push_back(context.locals.stamp(entry, python));
  }
  return cache_key(join(parts, "\n"));
}

std::optional<Unbuildable> build_environment(const fs::path& root, const Lock& lock,
                                             const EnvironmentSpec& spec, const Interpreter& python,
                                             InstallContext& context) {
  std::vector<LockEntry> conda;
  std::ranges::copy_if(lock.entries, std::back_inserter(conda),
                       [](auto& entry) { return entry.kind == EntryKind::conda; });
  Interpreter builder = python;
  if (!conda.empty()) {
    if (auto refusal = context.conda.create(root, conda, conda_channels(spec), Conda::Use::run))
      return refusal;
    builder.path = root / "bin/python";
    conda_activation(root);  // whatever the scripts write belongs to the environment as installed
  } else if (!spec.copy_of.empty()) {
    copy_original(root, lock, spec, python, context);
  } else {
    make_venv(root, python, SitePackages::own, context.toolbox);
  }

  Lock wheels{.python = builder.version};
  for (LockEntry entry : lock.entries) {
    if (entry.kind == EntryKind::conda || is_copied(entry, spec, context)) continue;
    if (entry.kind == EntryKind::local) entry.source = context.locals.wheel(entry, builder, spec.sources);
    wheels.entries.push_back(std::move(entry));
  }
  return install_wheels(root, wheels, spec, context.toolbox);
}

}  // namespace crashbisect::env
