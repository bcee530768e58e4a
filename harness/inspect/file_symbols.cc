#include "inspect/file_symbols.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gelf.h>

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/descriptor.h"
#include "base/text.h"
#include "inspect/frame_cache.h"

namespace crashbisect::inspect {
namespace {

using FramesByCall = std::multimap<std::uint64_t, NativeFrame*>;

// Of a function's aliases it takes the shortest, which is the one that people know.
void name_from_table(Elf* file, Elf_Scn* section, const GElf_Shdr& header, const FramesByCall& frames) {
  Elf_Data* table = elf_getdata(section, nullptr);
  GElf_Sym symbol;
  for (int index = 0; gelf_getsym(table, index, &symbol) != nullptr; ++index) {
    if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
    for (auto at = frames.lower_bound(symbol.st_value);
         at != frames.end() && at->first - symbol.st_value < symbol.st_size; ++at) {
      const char* versioned = elf_strptr(file, header.sh_link, symbol.st_name);
      if (versioned == nullptr) continue;
      std::string_view name = versioned;
      name = name.substr(0, name.find('@'));
      std::string& function = at->second->function;
      if (function.empty() || name.size() < function.size()) function = name;
    }
  }
}

void name_from_file(const std::string& path, const FramesByCall& frames) {
  const Descriptor descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const std::unique_ptr<Elf, int (*)(Elf*)> file(elf_begin(descriptor.get(), ELF_C_READ_MMAP, nullptr),
                                                 elf_end);
  if (!file) return;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(file.get(), section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) != nullptr &&
        (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM))
      name_from_table(file.get(), section, header, frames);
  }
  const void* id = nullptr;
  const ssize_t length = dwelf_elf_gnu_build_id(file.get(), &id);
  const auto* bytes = static_cast<const unsigned char*>(id);
  const std::string build_id = length > 0 ? fmt::format("{:02x}", fmt::join(bytes, bytes + length, "")) : "";
  for (const auto& [call, frame] : frames) {
    frame->function = demangled(frame->function);
    frame->build_id = build_id;
  }
}

}  // namespace

void name_from_files(const std::vector<NativeFrame*>& frames) {
  elf_version(EV_CURRENT);
  std::map<std::string, FramesByCall> by_file;
  for (NativeFrame* frame : frames) by_file[frame->module].emplace(frame->offset - 1, frame);
  thread_local FrameCache cache;
  for (auto& [path, calls] : by_file) {
    FrameCache::FramesByOffset* known = cache.frames_of(path);
    if (known == nullptr) continue;
    std::erase_if(calls, [&](const auto& call) {
      if (known->contains(call.first)) *call.second = known->at(call.first);
      return known->contains(call.first);
    });
    if (!calls.empty()) name_from_file(path, calls);
    for (const auto& [call, frame] : calls) (*known)[call] = *frame;
  }
}

}  // namespace crashbisect::inspect
