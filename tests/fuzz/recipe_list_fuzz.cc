// Any bytes are a package list, or are refused with a UserError.
#include <cstdint>

#include "base/error.h"
#include "base/text.h"
#include "packaging/lists/list_builder.h"
#include "packaging/version.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  using namespace crashbisect;
  static const TempDir scratch;
  std::string text = decode_text({reinterpret_cast<const char*>(data), size});
  // Included files would be read from anywhere on the machine.
  for (const char* option : {"-r", "-c"}) text = replace_all(text, option, "-x");
  try {
    const auto list = parse_package_list(decode_input(text, {"list.txt", scratch.path()}), {.python = "3.9"});
    for (const LockEntry& entry : list.entries) {
      if (entry.kind != EntryKind::wheel) continue;
      invariant(normalize_name(entry.name) == entry.name, "a wheel's name is normal");
      invariant(Version::parse(entry.version).has_value(), "a wheel has a version");
    }
    for (const std::string& requirement : list.loose_pip) {
      invariant(!requirement.starts_with('-'), "a requirement can't be taken for an option");
    }
  } catch (const UserError& error) {
    invariant(std::string_view(error.what()).starts_with("list.txt:"), "a mistake has its place");
  }
  return 0;
}
