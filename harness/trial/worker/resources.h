// What each trial gets for itself: folders under the node's temporary folder, and a loopback port.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/descriptor.h"
#include "base/files.h"
#include "model/launch.h"
#include "trial/worker/confinement.h"

namespace crashbisect::trial {

// A temporary folder that `remove_abandoned_folders` removes if this process is killed.
class OwnedFolder {
 public:
  explicit OwnedFolder(const fs::path& parent);
  [[nodiscard]] const fs::path& path() const { return folder_.path(); }

 private:
  Descriptor in_use_;
  TempDir folder_;
};

// Where such a folder may be made, the usual place first.
std::vector<fs::path> temporary_places();
// Whether every user can reach the folder.
bool is_open_to_all(fs::path folder);

class TrialFolder {
 public:
  // Makes the folders, copies the request's files and links its inputs. `account` can reach them.
  TrialFolder(const Launch& request, const std::optional<Account>& account);

  [[nodiscard]] std::string path() const { return root_.path(); }
  [[nodiscard]] std::string work() const { return root_.path() / "work"; }
  // These two exist if the request asks for a private home.
  [[nodiscard]] std::string home() const { return root_.path() / "home"; }
  [[nodiscard]] std::string temporary() const { return root_.path() / "tmp"; }

  void give_to(const Account& account) const;

 private:
  OwnedFolder root_;
};

// Removes the folders of workers on this node that were killed before they could.
void remove_abandoned_folders();

// Reserves a free port. While the claim lives, no other trial on this machine gets it, even one of another
// run.
class PortClaim {
 public:
  PortClaim();
  [[nodiscard]] int port() const { return port_; }

 private:
  Descriptor claim_;
  int port_ = 0;
};

}  // namespace crashbisect::trial
