// Files, temporary folders and file locks. Failures throw Error with the path and the cause.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/descriptor.h"

namespace crashbisect::inline base {

namespace fs = std::filesystem;

std::string read_file(const fs::path& path);
std::optional<std::string> try_read_file(const fs::path& path);
// Creates the folders above it, and replaces the file atomically.
void write_file(const fs::path& path, std::string_view content);
void make_folders(const fs::path& path);
// Removes a tree, read-only folders too. Follows no link and never throws.
void remove_tree(const fs::path& path) noexcept;

// A new folder, removed with its content at the end of the scope.
class TempDir {
 public:
  explicit TempDir(const fs::path& parent = fs::temp_directory_path(),
                   std::string_view prefix = "crashbisect-");
  TempDir(TempDir&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  TempDir& operator=(TempDir&&) = delete;
  ~TempDir();

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

// Whether the file exists, and its file system has no locks.
bool lacks_locks(const fs::path& file);

// An advisory lock between processes and threads. It ends with its owner, however that ends. On a file system
// without locks it holds between our own threads only, and says so once.
class FileLock {
 public:
  enum class Mode { shared, exclusive };

  // Waits for the lock; throws Interrupted if the user stops us meanwhile.
  static FileLock acquire(const fs::path& path, Mode mode);
  static std::optional<FileLock> try_acquire(const fs::path& path, Mode mode);

 private:
  explicit FileLock(Descriptor file) : file_(std::move(file)) {}
  Descriptor file_;
};

// Files compiled into the binary: harness/*/embedded/, recipes/ and envs/.
struct EmbeddedFile {
  std::string_view name;  // "report/embedded/page.html", "recipes/two-locks/recipe.yaml", "envs/x.yaml"
  std::string_view content;
};

// Sorted by name.
std::span<const EmbeddedFile> embedded_files();
// The content of a file that must exist.
std::string_view embedded_file(std::string_view name);

}  // namespace crashbisect::inline base
