#include "env/wheels/requirement.h"

#include <re2/re2.h>

#include "base/text.h"
#include "packaging/version.h"

namespace crashbisect::env {

std::string RequirementParts::exact_version() const {
  if (!specifiers.starts_with("==")) return "";
  const auto version = Version::parse(specifiers.substr(specifiers.starts_with("===") ? 3 : 2));
  return version ? version->text() : "";
}

std::string RequirementParts::text() const {
  return name + (extras.empty() ? "" : "[" + extras + "]") + (url.empty() ? specifiers : " @ " + url) +
         (marker.empty() ? "" : " ; " + marker);
}

std::optional<RequirementParts> split_requirement(std::string_view requirement) {
  static const RE2 pattern(
      R"(([A-Za-z0-9][\w.-]*) *(?:\[([\w., -]*)\])? *(?:@ *(\S+) *|\(?([<>=!~][^;()\n]*)?\)? *)(?:; *(.*))?)");
  RequirementParts parts;
  if (!RE2::FullMatch(std::string(trim(requirement)), pattern, &parts.name, &parts.extras, &parts.url,
                      &parts.specifiers, &parts.marker)) {
    return std::nullopt;
  }
  parts.name = normalize_name(parts.name);
  parts.extras = replace_all(parts.extras, " ", "");
  parts.specifiers = replace_all(parts.specifiers, " ", "");
  return parts;
}

}  // namespace crashbisect::env
