// What the readers of lock files share: the project beside the lock, and where each package comes from.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "packaging/lists/list_builder.h"
#include "packaging/marker.h"

namespace crashbisect::inline packaging {

// One package of a lock. At most one of `index`, `url` and `path` is set.
struct LockedPackage {
  Field name{};
  std::string version{};
  std::vector<std::string> hashes{};
  std::string index{};  // a URL or a folder; empty is the user's own
  std::string url{};    // as a requirement takes it
  std::string path{};   // as the lock has it
  bool editable = false;
};

// Collects the packages that a lock has for one Python on this machine.
class LockReader {
 public:
  LockReader(const InputText& input, const ListOptions& options, PackageListBuilder& builder);

  [[nodiscard]] const ListOptions& options() const { return options_; }
  // The pyproject.toml beside the lock; null if there is none.
  [[nodiscard]] const Field& project() const { return project_; }

  // Chooses the Python that markers are evaluated for: the user's, the project's, or one that the lock
  // allows.
  void choose_python(const std::string& specifiers);
  // `defaults` are the groups that the tool installs unasked.
  [[nodiscard]] bool takes_group(const std::string& group, const std::set<std::string>& defaults) const;
  [[nodiscard]] bool takes_extra(const std::string& extra) const;
  // Whether the marker holds; a missing one does.
  [[nodiscard]] bool holds(const Field* marker) const;

  void add(LockedPackage package) { packages_.push_back(std::move(package)); }
  // For a lock that doesn't list the project itself. Does nothing unless the project can be built.
  void add_own_project();
  // Hands the packages and their indexes to the builder.
  void finish();

  MarkerTarget target;

 private:
  void add_sources();

  InputPlace place_;
  const ListOptions& options_;
  PackageListBuilder& builder_;
  Field project_;
  std::vector<LockedPackage> packages_;
};

// Whether the URL's host is reserved for examples (RFC 2606), as in a lock whose real hosts were taken out.
bool is_placeholder_url(const std::string& url);
// "git+URL@REVISION", with "#subdirectory=" if there is one.
std::string git_requirement_url(const std::string& url, const std::string& revision,
                                const std::string& subdirectory);
// The text at a dotted path, or "".
std::string dotted_text(const Field& table, const std::string& path);
// Refuses a lock whose major format number is above `known`.
void check_lock_version(const Field* version, int known, const std::string& format);

void add_uv_lock(const Field& root, LockReader& reader);
void add_pixi_lock(const InputText& input, PackageListBuilder& builder);

}  // namespace crashbisect::inline packaging
