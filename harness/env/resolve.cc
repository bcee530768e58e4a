// resolve_afresh of context.h: joins what is already there, what conda gives and what uv adds.
#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "env/cache/layout.h"
#include "env/conda/resolver.h"
#include "env/install_context.h"
#include "env/wheels/metadata.h"
#include "env/wheels/resolver.h"

namespace crashbisect::env {
namespace {

void add_locals(std::vector<Present>& present, const EnvironmentSpec& spec, const Interpreter& python,
                InstallContext& context) {
  for (LockEntry entry : spec.locals) {
    const auto is_it = [&](const Present& one) { return one.distribution.name == entry.name; };
    if (!spec.copy_of.empty() && std::ranges::any_of(present, is_it)) continue;
    Distribution distribution = read_wheel_metadata(context.locals.wheel(entry, python, spec.sources));
    distribution.origin = entry.source;
    entry.name = distribution.name;
    entry.version = distribution.version;
    std::erase_if(present, is_it);
    present.push_back({.distribution = distribution, .entry = entry, .movable = false, .installed = false});
  }
}

Resolved resolve_for_venv(const ResolveRequest& request, InstallContext& context) {
  const EnvironmentSpec& spec = request.spec;
  const Interpreter python = context.toolbox.python(spec);
  std::vector<Present> present;
  if (!spec.copy_of.empty()) {
    for (const auto& distribution : context.original(spec.copy_of).inventory.distributions) {
      const LockEntry entry = entry_of(distribution);
      const bool is_from_index = distribution.origin.empty() || !distribution.conda.empty();
      present.push_back({.distribution = distribution, .entry = entry, .movable = is_from_index});
    }
  }
  add_locals(present, spec, python, context);
  Resolved resolved = resolve_wheels(request, python.path, present, context.toolbox, context.index);
  if (auto* resolution = std::get_if<Resolution>(&resolved)) resolution->lock.python = python.version;
  return resolved;
}

// Only the installed packages say which Python distributions they are, so a throwaway environment is made to
// ask.
Resolved add_wheels_to_conda(Resolution base, const ResolveRequest& request, InstallContext& context) {
  const EnvironmentSpec& spec = request.spec;
  const CacheWork work(context.toolbox.options().cache);
  const fs::path prefix = work.folder() / "look";
  if (auto refusal =
          context.conda.create(prefix, base.lock.entries, conda_channels(spec), Conda::Use::look)) {
    return *refusal;
  }
  const Inventory inventory = take_inventory(prefix);
  std::vector<Present> present;
  for (const auto& distribution : inventory.distributions) {
    if (distribution.inherited) continue;
    present.push_back(
        {.distribution = distribution, .movable = conda_name_of(distribution.conda, spec).empty()});
  }
  const auto python = probe_interpreter(python_in(prefix));
  if (!python) return Unbuildable{"its Python doesn't run, or is older than 3.6"};
  add_locals(present, spec, conda_interpreter(base.lock, python->path), context);

  Resolved wheels = resolve_wheels(request, python->path, present, context.toolbox, context.index);
  if (!std::holds_alternative<Resolution>(wheels)) return wheels;
  const Resolution& added = std::get<Resolution>(wheels);
  for (const auto& entry : added.lock.entries) {
    if (const Distribution* replaced = inventory.find(entry.name)) {
      std::erase_if(base.lock.entries,
                    [&](auto& old) { return old.kind == EntryKind::conda && old.name == replaced->conda; });
    }
    base.lock.entries.push_back(entry);
  }
  base.notes.insert(base.notes.end(), added.notes.begin(), added.notes.end());
  base.settled = base.settled && added.settled;
  return base;
}

Resolved resolve_for_conda(ResolveRequest request, InstallContext& context) {
  request.spec.python = context.conda_python(request.spec);
  Resolved resolved = resolve_conda(request, context.conda);
  const EnvironmentSpec& spec = request.spec;
  std::erase_if(request.pins, [&](const auto& pin) { return !conda_name_of(pin.first, spec).empty(); });
  const bool has_wheels =
      !spec.pip.empty() || !spec.locals.empty() || !request.pins.empty() || !request.commits.empty();
  if (!has_wheels || !std::holds_alternative<Resolution>(resolved)) return resolved;
  return add_wheels_to_conda(std::get<Resolution>(resolved), request, context);
}

}  // namespace

Resolved resolve_afresh(const ResolveRequest& request, InstallContext& context) {
  Resolved resolved =
      is_conda_made(request.spec) ? resolve_for_conda(request, context) : resolve_for_venv(request, context);
  if (auto* resolution = std::get_if<Resolution>(&resolved))
    std::ranges::sort(resolution->lock.entries, {}, &LockEntry::name);
  return resolved;
}

}  // namespace crashbisect::env
