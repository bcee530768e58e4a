#include "inspect/symbols.h"

#include <elfutils/libdwfl.h>

#include <string_view>
#include <tuple>

#include "base/text.h"

namespace crashbisect::inspect {
namespace {

using SymbolsByAddress = std::map<std::uint64_t, std::string_view>;

// Of a function's aliases, people know the plain one: "free", not "__libc_free" or "cfree".
bool is_plainer(std::string_view name, std::string_view other) {
  return std::tuple(name.find_first_not_of('_'), name.size(), name) <
         std::tuple(other.find_first_not_of('_'), other.size(), other);
}

// libdw's own look-up reads the whole table for each address, which takes seconds in a framework's library.
void find_symbols(Dwfl_Module* module, SymbolsByAddress& wanted) {
  const int count = dwfl_module_getsymtab(module);
  for (int index = 1; index < count; ++index) {
    GElf_Sym symbol;
    GElf_Addr start = 0;
    const char* versioned =
        dwfl_module_getsym_info(module, index, &symbol, &start, nullptr, nullptr, nullptr);
    if (versioned == nullptr || GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF)
      continue;
    for (auto at = wanted.lower_bound(start); at != wanted.end() && at->first < start + symbol.st_size;
         ++at) {
      std::string_view name = versioned;
      name = name.substr(0, name.find('@'));
      if (at->second.empty() || is_plainer(name, at->second)) at->second = name;
    }
  }
}

std::string build_id_of(Dwfl_Module* module) {
  constexpr std::string_view digits = "0123456789abcdef";
  const unsigned char* bytes = nullptr;
  GElf_Addr address = 0;
  const int size = dwfl_module_build_id(module, &bytes, &address);
  std::string hex;
  for (int i = 0; i < size; ++i) hex += {digits[bytes[i] >> 4], digits[bytes[i] & 15]};
  return hex;
}

}  // namespace

std::map<std::uint64_t, NativeFrame> locate_code(Dwfl* dwfl, const std::set<std::uint64_t>& addresses) {
  std::map<Dwfl_Module*, SymbolsByAddress> by_module;
  for (const std::uint64_t address : addresses) {
    if (Dwfl_Module* module = dwfl_addrmodule(dwfl, address)) by_module[module][address] = {};
  }
  std::map<std::uint64_t, NativeFrame> frames;
  for (auto& [module, symbols] : by_module) {
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    std::string path =
        valid_utf8(dwfl_module_info(module, nullptr, &start, &end, nullptr, nullptr, nullptr, nullptr));
    if (path.starts_with("[vdso")) path = "[vdso]";  // libdw adds the process's id
    find_symbols(module, symbols);
    const std::string build_id = build_id_of(module);
    for (const auto& [address, symbol] : symbols) {
      if (address < start || address >= end) continue;
      frames[address] = {
          .module = path, .function = demangled(symbol), .offset = address - start, .build_id = build_id};
    }
  }
  return frames;
}

}  // namespace crashbisect::inspect
