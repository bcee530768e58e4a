#include "env/wheels/metadata.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>

#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "packaging/version.h"

namespace crashbisect::env {
namespace {

std::string metadata_of_wheel(const fs::path& wheel) {
  const std::unique_ptr<archive, decltype(&archive_read_free)> zip(archive_read_new(), archive_read_free);
  archive_read_support_format_zip_seekable(zip.get());
  if (archive_read_open_filename(zip.get(), wheel.c_str(), 1 << 16) != ARCHIVE_OK) return "";
  for (archive_entry* entry = nullptr;;) {
    const int status = archive_read_next_header(zip.get(), &entry);
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return "";
    const char* name = archive_entry_pathname(entry);
    if (!name || !std::string_view(name).ends_with(".dist-info/METADATA") || split(name, '/').size() != 2)
      continue;
    std::string text;
    char block[4096];
    constexpr size_t most_read = 4 << 20;
    for (la_ssize_t size = 0;
         text.size() < most_read && (size = archive_read_data(zip.get(), block, sizeof block)) > 0;) {
      text.append(block, static_cast<size_t>(size));
    }
    return text;
  }
}

}  // namespace

Distribution read_wheel_metadata(const fs::path& wheel) {
  Distribution distribution;
  for (const auto& line : split_lines(metadata_of_wheel(wheel))) {
    if (line.empty()) break;
    const std::string key = lower(line.substr(0, line.find(':')));
    const std::string value(trim(std::string_view(line).substr(line.find(':') + 1)));
    if (key == "name") distribution.name = normalize_name(value);
    if (key == "version") distribution.version = value;
    if (key == "requires-dist") distribution.requirements.push_back(value);
  }
  if (distribution.name.empty() || !Version::parse(distribution.version)) {
    throw UserError(
        fmt::format("{} can't come along: it is missing, or isn't a sound wheel", wheel.string()));
  }
  return distribution;
}

fs::path write_stub_wheel(const Distribution& distribution, const fs::path& folder) {
  const std::string version = Version::parse(distribution.version).value().text();
  const std::string stem = replace_all(distribution.name, "-", "_") + "-" + version;
  std::string metadata =
      fmt::format("Metadata-Version: 2.1\nName: {}\nVersion: {}\n", distribution.name, version);
  for (const auto& requirement : distribution.requirements)
    metadata += "Requires-Dist: " + requirement + "\n";
  const std::pair<const char*, std::string> members[] = {
      {"METADATA", metadata}, {"WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"}, {"RECORD", ""}};

  std::string bytes(metadata.size() + 8192, '\0');
  size_t used = 0;
  const std::unique_ptr<archive, decltype(&archive_write_free)> zip(archive_write_new(), archive_write_free);
  archive_write_set_format_zip(zip.get());
  archive_write_open_memory(zip.get(), bytes.data(), bytes.size(), &used);
  for (const auto& [name, content] : members) {
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                              archive_entry_free);
    archive_entry_set_pathname(entry.get(), (stem + ".dist-info/" + name).c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
    archive_entry_set_size(entry.get(), static_cast<la_int64_t>(content.size()));
    archive_write_header(zip.get(), entry.get());
    archive_write_data(zip.get(), content.data(), content.size());
  }
  invariant(archive_write_close(zip.get()) == ARCHIVE_OK, "a stub wheel fits its buffer");
  fs::path wheel = folder / (stem + "-py3-none-any.whl");
  write_file(wheel, std::string_view(bytes).substr(0, used));
  return wheel;
}

}  // namespace crashbisect::env
