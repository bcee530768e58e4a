#include <fmt/core.h>

#include "base/input/values.h"
#include "base/input/yaml.h"
#include "base/text.h"
#include "packaging/lists/list_builder.h"
#include "packaging/requirement.h"
#include "recipe/keys.h"
#include "recipe/sections.h"
#include "recipe/shipped.h"

namespace crashbisect::recipe {
namespace {

void read_package_sources(const Field& map, Sources& sources) {
  if (const Field* index = map.find("index")) sources.index = read_index_url(*index);
  for (const Field& index : map.items_at("extra_indexes"))
    sources.extra_indexes.push_back(read_index_url(index));
  for (const Field& links : map.items_at("find_links")) sources.find_links.push_back(read_url_or_path(links));
  for (const Field& channel : map.items_at("channels"))
    sources.channels.push_back(read_conda_channel(channel));
  if (const Field* no_index = map.find("no_index")) sources.no_index = no_index->truth();
}

EnvironmentSpec read_environment_map(const Field& map) {
  check_recipe_keys(map, "environment");
  EnvironmentSpec spec;
  read_package_sources(map, spec.sources);
  if (const Field* python = map.find("python")) spec.python = read_python(*python);
  if (const Field* day = map.find("as_of")) spec.as_of = read_day(*day);
  if (const Field* lock = map.find("lock")) spec.locked = read_lock_file(read_input(*lock));
  for (const Field& file : map.items_at("requirements"))
    add_package_list(spec, parse_package_list(read_input(file)));
  add_package_list(spec, parse_requirement_lines(map.items_at("pip")));
  for (const Field& item : map.items_at("conda")) spec.conda.push_back(read_conda_spec(item));
  for (const Field& name : map.items_at("build_from_source")) {
    spec.build_from_source.push_back(read_package_name(name));
  }
  return spec;
}

Field locate_environment_file(const Field& field, const std::string& cache) {
  std::error_code ignored;
  if (fs::is_regular_file(field.path(), ignored)) return field;
  const fs::path typed = field.scalar;
  const std::string name = (typed.extension() == ".yaml" ? typed.stem() : typed.filename()).string();
  const bool may_be_shipped = !typed.has_parent_path() || typed.parent_path().filename() == "envs";
  if (const auto shipped = may_be_shipped ? unpack_shipped("envs/" + name + ".yaml", cache) : std::nullopt) {
    return field.with_text(*shipped);
  }
  if (typed.has_parent_path() || typed.has_extension()) return field;
  field.fail(fmt::format("{} is neither a file beside the recipe nor a shipped environment{}",
                         cited(field.scalar), did_you_mean(name, shipped_environment_names())));
}

}  // namespace

EnvironmentSpec read_environment(const Field& field, const std::string& cache) {
  if (field.kind != Field::Kind::scalar) return read_environment_map(field);
  const Field file = locate_environment_file(field, cache);
  const InputText input = read_input(file);
  if (file.scalar.ends_with(".txt") || is_conda_environment_file(input)) {
    EnvironmentSpec spec;
    add_package_list(spec, parse_package_list(input));
    return spec;
  }
  Field map = parse_yaml(input);
  if (const Field* format = map.find("format")) check_recipe_format(*format);
  std::erase_if(map.children, [](const Field& entry) { return entry.key == "format"; });
  return read_environment_map(map);
}

}  // namespace crashbisect::recipe
