// Zip archives, whole in memory.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace crashbisect::inline base {

// Path -> content.
using ZipFiles = std::map<std::string, std::string>;

// Far above any reproducer, and well within any machine's memory.
inline constexpr std::uint64_t most_unpacked_bytes = 256 << 20;
inline constexpr size_t most_zip_entries = 10000;

// Scripts and programs are marked executable. Throws UserError for what `read_zip` would refuse.
std::string write_zip(const ZipFiles& files);

// Throws UserError, which doesn't name the archive, unless it holds only plain files with relative paths
// that stay inside it, within the limits above.
ZipFiles read_zip(const std::string& bytes);

// The content of the first entry whose path is `wanted`, from an archive of any size on the disk. Empty if
// there is none, or if the archive is missing or damaged.
std::string read_zip_member(const std::string& file, bool (*wanted)(std::string_view path));

// Judges by the first bytes, since a zip's file modes aren't trusted and a run's stored files have none.
bool looks_executable(const std::string& content);

}  // namespace crashbisect::inline base
