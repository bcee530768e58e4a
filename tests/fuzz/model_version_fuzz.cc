// Two lines: a version, then another version or a specifier set.
#include <cstdint>

#include "base/error.h"
#include "packaging/version.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  using crashbisect::invariant;
  using crashbisect::Version;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  const std::string_view first = text.substr(0, text.find('\n'));
  const std::string_view second = text.substr(std::min(size, first.size() + 1));

  const std::string name = crashbisect::requirement_name(second);
  invariant(crashbisect::normalize_name(name) == name, "a normal name stays as it is");
  const auto version = Version::parse(first);
  if (!version) return 0;
  const auto again = Version::parse(version->text());
  invariant(again == version && again->text() == version->text(), "the normal spelling reads back");
  invariant(satisfies(*version, "==" + version->text()), "a version meets its own pin");
  invariant(!satisfies(*version, "!=" + version->text()), "a version fails its own exclusion");
  satisfies(*version, second);
  if (const auto other = Version::parse(second)) {
    invariant((*version < *other) == (*other > *version), "the order is antisymmetric");
  }
  return 0;
}
