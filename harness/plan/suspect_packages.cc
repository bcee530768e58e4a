#include "plan/suspect_packages.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/text.h"
#include "packaging/version.h"

namespace crashbisect::plan {
namespace {

// Each one can cost a search back to its oldest release.
constexpr size_t most_suspect_packages = 5;

// The files of the thread that failed. A hang has none, and a native thread has no Python frames, so the
// other threads that run Python follow.
std::vector<std::string> files_in_stacks(const std::vector<Event>& events) {
  std::vector<std::string> files;
  for (const Event& event : events) {
    for (const NativeFrame& frame : event.native_frames) files.push_back(frame.module);
  }
  for (const Event& event : events) {
    for (const PythonFrame& frame : event.python_frames) files.push_back(frame.file);
  }
  for (const Event& event : events) {
    for (const Thread& thread : event.threads) {
      if (event.kind == Outcome::hang)
        std::ranges::transform(thread.native_frames, std::back_inserter(files), &NativeFrame::module);
      std::ranges::transform(thread.python_frames, std::back_inserter(files), &PythonFrame::file);
    }
  }
  return files;
}

void add_once(std::vector<std::string>& names, const std::string& name) {
  if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
}

// Asking takes a process, so only one file of each folder in site-packages is asked about.
std::vector<std::string> owners_of(const std::vector<std::string>& files, const OwnerOf& owner_of) {
  std::set<std::string> folders;
  std::vector<std::string> owners;
  for (const std::string& file : files) {
    const size_t site = file.rfind("-packages/");
    if (site != std::string::npos &&
        folders.insert(file.substr(0, file.find('/', file.find('/', site) + 1))).second)
      add_once(owners, owner_of(file));
  }
  return owners;
}

// These and all that they need, the nearest first. What only an extra needs is left out.
std::vector<std::string> with_dependencies(std::vector<std::string> names, const env::Inventory& installed) {
  for (size_t i = 0; i < names.size(); ++i) {
    const env::Distribution* package = installed.find(names[i]);
    for (const std::string& requirement :
         package != nullptr ? package->requirements : std::vector<std::string>{}) {
      if (!contains(requirement, "extra") && installed.find(requirement_name(requirement)) != nullptr)
        add_once(names, requirement_name(requirement));
    }
  }
  return names;
}

// One's name begins with the other's, one of them mentions the other, and they have one version up to the
// patch.
bool released_together(const env::Distribution& a, const env::Distribution& b) {
  const auto mentions = [](const env::Distribution& one, const env::Distribution& other) {
    return std::ranges::any_of(one.requirements,
                               [&](const std::string& line) { return requirement_name(line) == other.name; });
  };
  const auto series = [](const std::string& version) {
    return version.substr(0, version.find('.', version.find('.') + 1));
  };
  return a.name != b.name && (a.name.starts_with(b.name) || b.name.starts_with(a.name)) &&
         series(a.version) == series(b.version) && (mentions(a, b) || mentions(b, a));
}

bool happens_in_import(const Event& event) {
  return std::ranges::any_of(event.python_frames, [](const PythonFrame& frame) {
    return contains(frame.file, "importlib._bootstrap");
  });
}

}  // namespace

std::vector<SuspectPackage> rank_suspect_packages(const CrashTraces& traces, const env::Inventory& installed,
                                                  const std::string& python, const OwnerOf& owner_of) {
  std::vector<std::string> involved = owners_of(files_in_stacks(traces.events), owner_of);
  // Libraries that were loaded earlier clash with a new one without being on the stack.
  if (std::ranges::any_of(traces.events, happens_in_import)) {
    for (const std::string& owner : owners_of(traces.libraries, owner_of)) add_once(involved, owner);
  }
  const std::vector<std::string> needed_by_first =
      with_dependencies({involved.begin(), involved.begin() + !involved.empty()}, installed);
  // A corrupted heap may leave no package on the stack. Then any that brought native code is a suspect.
  const bool interpreter_alone = involved.empty();
  std::vector<std::string> names =
      with_dependencies(interpreter_alone ? owners_of(traces.libraries, owner_of) : involved, installed);

  std::vector<SuspectPackage> suspects;
  std::set<std::string> following;
  for (const std::string& name : names) {
    const env::Distribution* package = installed.find(name);
    // What came from a folder or a URL has no releases to search.
    if (package == nullptr || !package->origin.empty() || following.contains(name) ||
        suspects.size() + 1 == most_suspect_packages)
      continue;
    SuspectPackage suspect{.axis = AxisId(name),
                           .version = package->version,
                           .on_stack = std::ranges::count(involved, name) > 0};
    suspect.independent = std::ranges::count(involved, name) > 0 &&
                          std::ranges::count(needed_by_first, name) == 0 &&
                          std::ranges::count(with_dependencies({name}, installed), involved.front()) == 0;
    for (const env::Distribution& other : installed.distributions) {
      if (released_together(*package, other) && following.insert(other.name).second)
        suspect.followers.push_back(other.name);
    }
    suspects.push_back(std::move(suspect));
  }
  suspects.push_back({"python", python});
  return suspects;
}

}  // namespace crashbisect::plan
