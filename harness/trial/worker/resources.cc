#include "trial/worker/resources.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <random>
#include <set>

#include "base/error.h"
#include "base/process.h"
#include "trial/machine.h"

namespace crashbisect::trial {
namespace {

constexpr const char* public_temporary_folder = "/tmp";

// The worker's process id follows. Short, since workloads put sockets here, whose paths have 107 bytes.
std::string folder_prefix() {
  static const std::string prefix =
      "crashbisect-" + std::to_string(std::hash<std::string>{}(node_name()) % 100000) + "-";
  return prefix;
}

fs::path own_temporary_folder() {
  const fs::path folder = variable("TMPDIR").value_or(public_temporary_folder);
  std::error_code error;
  // A batch job inherits TMPDIR from a machine whose folders this one may lack.
  return fs::is_directory(folder, error) ? fs::absolute(folder) : public_temporary_folder;
}

fs::path parent_for(const std::optional<Account>& account) {
  const fs::path own = own_temporary_folder();
  return account && !is_open_to_all(own) ? public_temporary_folder : own;
}

Descriptor open_folder(const fs::path& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

void make_private_folder(const std::string& path) {
  if (mkdir(path.c_str(), 0700) != 0) throw_errno("cannot make the folder " + path);
}

// Folders are made anew, since a copy of a read-only one would take no files.
void copy_tree(const fs::path& from, const fs::path& to) {
  if (!fs::is_directory(from)) {
    fs::copy_file(from, to, fs::copy_options::overwrite_existing);
    return;
  }
  make_folders(to);
  for (const fs::directory_entry& entry : fs::directory_iterator(from)) {
    const bool is_file_or_folder = entry.is_regular_file() || entry.is_directory();
    if (is_file_or_folder) copy_tree(entry.path(), to / entry.path().filename());
  }
}

fs::path path_inside(const fs::path& work, const fs::path& name) {
  if (name.is_absolute() || std::find(name.begin(), name.end(), "..") != name.end()) {
    throw Error("the file name '" + name.string() + "' leads out of the trial's folder");
  }
  if (name.has_parent_path()) make_folders(work / name.parent_path());
  return work / name;
}

void copy_into(const fs::path& work, const fs::path& name, const std::string& source) {
  try {
    copy_tree(source, path_inside(work, name));
  } catch (const fs::filesystem_error& error) {
    throw Error("cannot copy " + source + " into the trial's folder: " + error.code().message());
  }
}

// Keeps the old file's permissions, since it may be a program.
void replace_file(const fs::path& path, const std::string& content) {
  const fs::file_status old = fs::status(path);
  write_file(path, content);
  if (fs::exists(old)) fs::permissions(path, old.permissions());
}

void link_into(const fs::path& work, const std::string& input) {
  fs::path target = fs::path(input).lexically_normal();
  if (!target.has_filename()) target = target.parent_path();
  if (access(input.c_str(), F_OK) != 0 || symlink(input.c_str(), (work / target.filename()).c_str()) != 0) {
    throw_errno("cannot link the input " + input + " into the trial's folder");
  }
}

void remove_if_abandoned(const fs::path& folder) {
  const std::string name = folder.filename();
  if (!name.starts_with(folder_prefix())) return;
  const pid_t worker = std::atoi(name.c_str() + folder_prefix().size());
  if (worker <= 0 || kill(worker, 0) == 0 || errno != ESRCH) return;
  // A worker in another container has a process id that means nothing here, but it holds a lock on its
  // folder.
  const Descriptor opened = open_folder(folder);
  struct stat status {};
  if (!opened || fstat(opened.get(), &status) != 0 || status.st_uid != geteuid()) return;
  // A new, empty folder may not have been locked yet.
  std::error_code error;
  if (fs::is_empty(folder, error) && std::time(nullptr) - status.st_mtime < 60) return;
  if (flock(opened.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) remove_tree(folder);
}

// Below the ports that Linux hands to outgoing connections, one of which could take ours before the workload.
constexpr int lowest_port = 15000;
constexpr int highest_port = 29000;

template <typename Address>
Descriptor bound_socket(int family, const Address& address) {
  Descriptor socket(::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!socket) throw_errno("cannot find a free port");
  if (bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) socket.close();
  return socket;
}

// An abstract socket is the lock: it is freed when its owner dies, and like a port it belongs to the network
// namespace.
Descriptor claim_port(int port) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  std::snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "crashbisect-port-%d", port);
  return bound_socket(AF_UNIX, address);
}

bool is_port_free(int port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(static_cast<std::uint16_t>(port));
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return static_cast<bool>(bound_socket(AF_INET, address));
}

}  // namespace

OwnedFolder::OwnedFolder(const fs::path& parent)
    : folder_(parent, folder_prefix() + std::to_string(getpid()) + "-") {
  in_use_ = open_folder(folder_.path());
  flock(in_use_.get(), LOCK_EX | LOCK_NB);
}

std::vector<fs::path> temporary_places() {
  return {own_temporary_folder(), public_temporary_folder, "/var/tmp"};
}

bool is_open_to_all(fs::path folder) {
  for (folder = fs::canonical(folder); folder.has_relative_path(); folder = folder.parent_path()) {
    if ((fs::status(folder).permissions() & fs::perms::others_exec) == fs::perms::none) return false;
  }
  return true;
}

TrialFolder::TrialFolder(const Launch& request, const std::optional<Account>& account)
    : root_(parent_for(account)) {
  make_private_folder(work());
  if (request.private_home) {
    make_private_folder(home());
    make_private_folder(temporary());
  }
  for (const auto& [name, source] : request.files) copy_into(work(), name, source);
  for (const auto& [name, content] : request.written_files) replace_file(path_inside(work(), name), content);
  for (const std::string& input : request.inputs) link_into(work(), input);
}

void TrialFolder::give_to(const Account& account) const {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root_.path())) {
    if (lchown(entry.path().c_str(), account.user, account.group) != 0) {
      throw_errno("cannot give the trial's folder to " + account.name);
    }
  }
  fs::permissions(root_.path(), fs::perms::group_exec | fs::perms::others_exec, fs::perm_options::add);
}

void remove_abandoned_folders() {
  const std::vector<fs::path> places = temporary_places();
  for (const fs::path& parent : std::set(places.begin(), places.end())) {
    std::error_code error;
    for (fs::directory_iterator entry(parent, error), end; entry != end; entry.increment(error)) {
      remove_if_abandoned(entry->path());
    }
  }
}

PortClaim::PortClaim() {
  std::random_device random;
  for (int attempt = 0; attempt < 1000; ++attempt) {
    port_ = std::uniform_int_distribution(lowest_port, highest_port)(random);
    claim_ = claim_port(port_);
    if (claim_ && is_port_free(port_)) return;
  }
  throw Error("cannot find a free port on 127.0.0.1");
}

}  // namespace crashbisect::trial
