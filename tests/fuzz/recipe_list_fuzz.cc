// Any bytes are a package list, or are refused with a UserError.
#include <cstdint>

#include "base/error.h"
#include "base/text.h"
#include "packaging/lists/list_builder.h"
#include "packaging/version.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  using crashbisect::recipe::invariant;
  static const crashbisect::recipe::TempDir scratch;
  std::string text = crashbisect::recipe::decode_text({reinterpret_cast<const char*>(data), size});
  // Included files would be read from anywhere on the machine.
  for (const char* option : {"-r", "-c"}) text = crashbisect::recipe::replace_all(text, option, "-x");
  try {
    const auto list = parse_package_list(
        crashbisect::recipe::decode_input(text, {"list.txt", scratch.path()}), {.python = "3.9"});
    for (const crashbisect::recipe::LockEntry& entry : list.entries) {
      if (entry.kind != crashbisect::recipe::EntryKind::wheel) continue;
      invariant(crashbisect::recipe::normalize_name(entry.name) == entry.name, "a wheel's name is normal");
      invariant(crashbisect::recipe::Version::parse(entry.version).has_value(), "a wheel has a version");
    }
    for (const std::string& requirement : list.loose_pip) {
      invariant(!requirement.starts_with('-'), "a requirement can't be taken for an option");
    }
  } catch (const crashbisect::recipe::UserError& error) {
    invariant(std::string_view(error.what()).starts_with("list.txt:"), "a mistake has its place");
  }
  return 0;
}
