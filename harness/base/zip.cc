#include "base/zip.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace crashbisect::inline base {
namespace {

using ArchiveHandle = std::unique_ptr<archive, int (*)(archive*)>;

// libarchive converts names to the thread's locale, and in the C locale loses those with accents.
class Utf8Names {
 public:
  Utf8Names() : utf8_(newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)), before_(uselocale(utf8_)) {}
  Utf8Names(const Utf8Names&) = delete;
  Utf8Names& operator=(const Utf8Names&) = delete;
  ~Utf8Names() {
    uselocale(before_);
    if (utf8_ != nullptr) freelocale(utf8_);
  }

 private:
  locale_t utf8_;
  locale_t before_;
};

std::string archive_failure(archive* handle) {
  const char* text = archive_error_string(handle);
  return text == nullptr ? "it ends too soon" : text;
}

void check_zip_path(const std::string& path) {
  const auto parts = split(path, '/');
  const auto leads_astray = [](const std::string& part) {
    return part.empty() || part == "." || part == "..";
  };
  if (path.empty() || std::any_of(parts.begin(), parts.end(), leads_astray)) {
    throw UserError(fmt::format("the path '{}' is absolute or has . or .. in it", path));
  }
  if (printable(path) != path || path.find_first_of("\\\n") != std::string::npos) {
    throw UserError(fmt::format("the path '{}' has a backslash or a control character", printable(path)));
  }
}

void check_zip_size(size_t entries, std::uint64_t bytes) {
  if (entries > most_zip_entries) throw UserError(fmt::format("it has more than {} files", most_zip_entries));
  if (bytes > most_unpacked_bytes)
    throw UserError("it unpacks to more than " + format_size(most_unpacked_bytes));
}

// Counts what really comes out, since the size in a header may lie.
std::string read_zip_entry(archive* reader, std::uint64_t bytes_before) {
  std::string content;
  std::array<char, 65536> buffer{};
  while (const auto count = archive_read_data(reader, buffer.data(), buffer.size())) {
    if (count < 0) throw UserError("it is damaged: " + archive_failure(reader));
    content.append(buffer.data(), static_cast<size_t>(count));
    check_zip_size(0, bytes_before + content.size());
  }
  return content;
}

la_ssize_t append_to_string(archive* /*writer*/, void* text, const void* bytes, size_t count) {
  static_cast<std::string*>(text)->append(static_cast<const char*>(bytes), count);
  return static_cast<la_ssize_t>(count);
}

}  // namespace

bool looks_executable(const std::string& content) {
  return content.starts_with("#!") || content.starts_with("\177ELF");
}

std::string write_zip(const ZipFiles& files) {
  const Utf8Names names;
  std::string bytes;
  const ArchiveHandle writer(archive_write_new(), archive_write_free);
  const auto check = [&](bool succeeded) {
    if (!succeeded) throw Error("cannot make the zip: " + archive_failure(writer.get()));
  };
  check(archive_write_set_format_zip(writer.get()) == ARCHIVE_OK);
  check(archive_write_set_bytes_in_last_block(writer.get(), 1) == ARCHIVE_OK);
  check(archive_write_open(writer.get(), &bytes, nullptr, append_to_string, nullptr) == ARCHIVE_OK);
  std::uint64_t total = 0;
  for (const auto& [path, content] : files) {
    check_zip_path(path);
    check_zip_size(files.size(), total += content.size());
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_set_pathname(entry.get(), path.c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | (looks_executable(content) ? 0755 : 0644));
    archive_entry_set_size(entry.get(), std::ssize(content));
    check(archive_write_header(writer.get(), entry.get()) >= ARCHIVE_WARN);
    check(archive_write_data(writer.get(), content.data(), content.size()) == std::ssize(content));
  }
  check(archive_write_close(writer.get()) == ARCHIVE_OK);
  return bytes;
}

ZipFiles read_zip(const std::string& bytes) {
  const Utf8Names names;
  const ArchiveHandle reader(archive_read_new(), archive_read_free);
  // Only the central directory says which entries are links.
  archive_read_support_format_zip_seekable(reader.get());
  if (archive_read_open_memory(reader.get(), bytes.data(), bytes.size()) != ARCHIVE_OK) {
    throw UserError("it is not a zip, or is cut short");
  }
  ZipFiles files;
  std::uint64_t total = 0;
  size_t entries = 0;
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF;) {
    if (status != ARCHIVE_OK || archive_entry_pathname(entry) == nullptr) {
      throw UserError("it is damaged: " + archive_failure(reader.get()));
    }
    std::string path = archive_entry_pathname(entry);
    const bool is_folder = archive_entry_filetype(entry) == AE_IFDIR;
    if (is_folder && path.size() > 1 && path.ends_with('/')) path.pop_back();
    check_zip_path(path);
    const auto declared =
        std::min(static_cast<std::uint64_t>(archive_entry_size(entry)), most_unpacked_bytes + 1);
    check_zip_size(++entries, total + declared);
    if (is_folder) continue;
    if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) != nullptr) {
      throw UserError(fmt::format("'{}' is a link or a device, not a plain file", path));
    }
    if (files.contains(path)) throw UserError(fmt::format("'{}' is in it twice", path));
    total += (files[path] = read_zip_entry(reader.get(), total)).size();
  }
  for (const auto& [path, content] : files) {
    const auto below = files.lower_bound(path + "/");
    if (below != files.end() && below->first.starts_with(path + "/")) {
      throw UserError(fmt::format("'{}' is both a file and a folder", path));
    }
  }
  return files;
}

std::string read_zip_member(const std::string& file, bool (*wanted)(std::string_view path)) try {
  const ArchiveHandle reader(archive_read_new(), archive_read_free);
  archive_read_support_format_zip_seekable(reader.get());
  if (archive_read_open_filename(reader.get(), file.c_str(), 1 << 16) != ARCHIVE_OK) return "";
  for (archive_entry* entry = nullptr;;) {
    const int status = archive_read_next_header(reader.get(), &entry);
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return "";
    const char* path = archive_entry_pathname(entry);
    if (path != nullptr && wanted(path)) return read_zip_entry(reader.get(), 0);
  }
} catch (const UserError&) {
  return "";
}

}  // namespace crashbisect::inline base
