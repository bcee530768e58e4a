// pixi.lock lists, for each environment and platform, the URLs of its packages.
#include <fmt/format.h>
#include <re2/re2.h>
#include <sys/utsname.h>

#include "base/input/toml.h"
#include "base/input/yaml.h"
#include "base/text.h"
#include "packaging/lists/locked_packages.h"
#include "packaging/requirement.h"

namespace crashbisect::inline packaging {
namespace {

std::string conda_platform() {
  utsname system{};
  uname(&system);
  return "linux-" + replace_all(system.machine, "x86_64", "64");
}

void add_pixi_wheel(const Field& location, PackageListBuilder& builder) {
  const bool direct = location.text().starts_with("direct+");
  const Field bare = location.with_text(location.scalar.substr(direct ? 7 : 0));
  const Requirement wanted = parse_pip_requirement(bare.scalar == "." ? bare.with_text("./") : bare);
  if (!direct && !wanted.url.empty() && !wanted.version.empty()) {
    builder.add_wheel(location.with_text(wanted.name), wanted.version);
  } else {
    add_requirement_lines({bare}, builder);
  }
}

}  // namespace

void add_pixi_lock(const InputText& input, PackageListBuilder& builder) {
  // The packages' metadata, which follows, is most of the file and adds nothing.
  const Field root = parse_yaml({input.text.substr(0, input.text.find("\npackages:")), input.place});
  check_lock_version(root.find("version"), 7, "pixi.lock");
  const Field* packages = find_dotted(root, "environments.default.packages." + conda_platform());
  if (packages == nullptr) {
    input.place.fail(fmt::format(
        "this pixi.lock has no default environment for {0}; run 'pixi workspace platform add {0}'",
        conda_platform()));
  }
  builder.list().from_lock = true;
  std::vector<std::string>& channels = builder.list().sources.channels;
  for (const Field& package : packages->items()) {
    if (const Field* url = package.find("conda")) add_conda_export_line(*url, builder);
    if (const Field* location = package.find("pypi")) add_pixi_wheel(*location, builder);
  }
  for (std::string& channel : channels) {
    if (!is_placeholder_url(channel)) continue;
    builder.notice(channel, "Taken by name, since the host is one kept for examples");
    channel = fs::path(channel).filename();
  }
}

}  // namespace crashbisect::inline packaging
