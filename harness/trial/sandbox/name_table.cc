#include "trial/sandbox/name_table.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "trial/injected/sandbox/protocol.h"

namespace crashbisect::trial {

static void* map_table(int flags, int file) {
  return mmap(nullptr, changed_names_size, PROT_READ | PROT_WRITE, flags, file, 0);
}

NameTable::NameTable(const fs::path& file) {
  const Descriptor table(open(file.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  // On a full disk, a write to a hole of the mapping would kill us.
  const bool is_usable =
      table && posix_fallocate(table.get(), 0, changed_names_size) == 0 && fchmod(table.get(), 0644) == 0;
  void* mapped = is_usable ? map_table(MAP_SHARED, table.get()) : MAP_FAILED;
  if (mapped == MAP_FAILED) {
    // The job then finds no table, and asks us about every path.
    unlink(file.c_str());
    mapped = map_table(MAP_PRIVATE | MAP_ANONYMOUS, -1);
  }
  if (mapped == MAP_FAILED) throw_errno("cannot map " + file.string());
  madvise(mapped, changed_names_size, MADV_RANDOM);
  flags_ = static_cast<char*>(mapped);
}

NameTable::~NameTable() { munmap(flags_, changed_names_size); }

void NameTable::mark(std::string_view path, NameUse use) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  flags_[changed_name_slot(name.data(), name.data() + name.size())] |=
      use == NameUse::last ? changed_as_last : changed_anywhere;
}

void NameTable::mark_everything() { flags_[changed_everything_slot] = 1; }

std::string NameTable::save() const { return {flags_, changed_names_size}; }

void NameTable::restore(const std::string& saved) { std::ranges::copy(saved, flags_); }

}  // namespace crashbisect::trial
