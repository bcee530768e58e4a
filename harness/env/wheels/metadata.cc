#include "env/wheels/metadata.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"
#include "base/zip.h"
#include "packaging/version.h"

namespace crashbisect::env {

Distribution read_wheel_metadata(const fs::path& wheel) {
  const auto is_metadata = [](std::string_view path) {
    return path.ends_with(".dist-info/METADATA") && split(path, '/').size() == 2;
  };
  Distribution distribution;
  for (const auto& line : split_lines(read_zip_member(wheel, is_metadata))) {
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
  fs::path wheel = folder / (stem + "-py3-none-any.whl");
  write_file(wheel, write_zip({{stem + ".dist-info/METADATA", metadata},
                               {stem + ".dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"},
                               {stem + ".dist-info/RECORD", ""}}));
  return wheel;
}

}  // namespace crashbisect::env
