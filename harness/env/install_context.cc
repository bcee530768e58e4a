#include "env/install_context.h"

#include "base/text.h"
#include "env/cache/layout.h"
#include "env/cache/tree.h"

namespace crashbisect::env {

const OriginalEnvironment& InstallContext::original(const std::string& root) {
  const std::lock_guard guard(mutex_);
  if (originals_.contains(root)) return originals_.at(root);
  OriginalEnvironment original{.inventory = take_inventory(root), .stamp = root};
  if (original.inventory.is_isolated) original.stamp += tree_stamp(root + "/lib") + tree_stamp(root + "/bin");
  for (const auto& one : original.inventory.distributions)
    original.stamp += join({one.name, one.version, one.origin}, " ");
  original.stamp = cache_key(original.stamp);
  return originals_[root] = std::move(original);
}

std::string InstallContext::earlier_copy(const std::string& original) {
  const std::lock_guard guard(mutex_);
  std::string& copy = copies_[original];
  if (!copy.empty() && !fs::exists(fs::path(copy) / ready_mark)) copy.clear();
  return copy;
}

// The first is kept: it is mostly the bad end, which has more of the user's own files than any other.
void InstallContext::note_copy(const std::string& original, const std::string& copy) {
  const std::lock_guard guard(mutex_);
  if (copies_[original].empty()) copies_[original] = copy;
}

std::string InstallContext::conda_python(const EnvironmentSpec& spec) {
  return contains(spec.python, "/") ? toolbox.python(spec).version : spec.python;
}

EnvironmentSpec InstallContext::feasible(const EnvironmentSpec& spec) {
  if (spec.copy_of.empty() || spec.python.empty()) return spec;
  EnvironmentSpec anew = spec;
  anew.copy_of.clear();
  const Interpreter own = toolbox.find_python(spec).value();
  if ((own.version + ".").starts_with(spec.python + ".")) return spec;
  if (contains(spec.python, "/") && toolbox.find_python(anew).value().identity == own.identity) return spec;
  for (const auto& distribution : original(spec.copy_of).inventory.distributions) {
    LockEntry entry = entry_of(distribution);
    if (entry.kind == EntryKind::local) entry.build = spec.copy_of;
    (entry.kind == EntryKind::local ? anew.locals : anew.locked).push_back(entry);
    if (entry.kind == EntryKind::wheel) anew.pip.push_back(entry.name);
  }
  return anew;
}

Interpreter conda_interpreter(const Lock& lock, const std::string& path) {
  return {.path = path,
          .version = lock.python,
          .abi = wheel_target(lock.python).abi,
          .identity = cache_key("conda " + lock.python)};
}

bool is_conda_made(const EnvironmentSpec& spec) { return !spec.conda.empty() && spec.copy_of.empty(); }

}  // namespace crashbisect::env
