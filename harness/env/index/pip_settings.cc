// pip's settings: PIP_* variables and pip.conf.
#include <algorithm>

#include "base/text.h"
#include "env/index/settings.h"

namespace crashbisect::env {
namespace {

using PipOptions = std::map<std::string, std::string>;

std::string pip_option_name(std::string_view written) {
  std::string name = replace_all(lower(trim(written)), "_", "-");
  if (name.starts_with("--")) name.erase(0, 2);
  if (name == "default-timeout") return "timeout";
  return name == "pypi-url" ? "index-url" : name;
}

// Adds an INI file's options to `sections`, over those that are there.
void read_pip_conf(const fs::path& file, std::map<std::string, PipOptions>& sections) {
  std::string section;
  std::string* open_value = nullptr;
  size_t key_indent = 0;
  for (const auto& line : split_lines(decode_text(try_read_file(file).value_or("")))) {
    const std::string_view text = trim(line);
    if (text.empty() || text[0] == '#' || text[0] == ';') continue;
    const size_t indent = line.find_first_not_of(" \t");
    if (open_value && indent > key_indent) {
      *open_value += "\n" + std::string(text);
    } else if (text[0] == '[') {
      section = text.substr(1, text.find(']') - 1);
      open_value = nullptr;
    } else if (const size_t sign = text.find_first_of("=:"); sign != std::string_view::npos) {
      open_value = &sections[section][pip_option_name(text.substr(0, sign))];
      *open_value = trim(text.substr(sign + 1));
      key_indent = indent;
    }
  }
}

// The weakest first.
std::vector<fs::path> pip_conf_files(const Variables& variables) {
  const std::string named = value_in(variables, "PIP_CONFIG_FILE");
  if (named == "/dev/null") return {};
  std::vector<fs::path> files;
  for (const auto& folder : system_config_folders(variables)) {
    files.push_back(folder == "/etc" ? folder / "pip.conf" : folder / "pip/pip.conf");
  }
  std::error_code ignored;
  if (named.empty() || !fs::exists(named, ignored)) {
    files.emplace_back(value_in(variables, "HOME") + "/.pip/pip.conf");
    files.push_back(user_config_folder(variables) / "pip/pip.conf");
  }
  const std::string active = value_in(variables, "VIRTUAL_ENV", value_in(variables, "CONDA_PREFIX"));
  if (!active.empty()) files.emplace_back(active + "/pip.conf");
  if (!named.empty()) files.emplace_back(named);
  return files;
}

IndexSettings settings_of_pip(const PipOptions& options, const Variables& variables) {
  const auto at_home = [&](const std::string& path) {
    return path.starts_with("~/") ? value_in(variables, "HOME") + path.substr(1) : path;
  };
  IndexSettings settings{.index = std::string(trim(value_in(options, "index-url"))),
                         .extra_indexes = words_of(value_in(options, "extra-index-url")),
                         .find_links = words_of(value_in(options, "find-links"))};
  std::ranges::transform(settings.find_links, settings.find_links.begin(), at_home);
  if (const auto value = value_in(options, "no-index"); !value.empty()) settings.no_index = means_yes(value);

  static const PipOptions variable_of{{"cert", "SSL_CERT_FILE"},
                                      {"client-cert", "SSL_CLIENT_CERT"},
                                      {"proxy", "ALL_PROXY"},
                                      {"trusted-host", "UV_INSECURE_HOST"},
                                      {"retries", "UV_HTTP_RETRIES"}};
  for (const auto& [option, name] : variable_of) {
    const std::string value = replace_all(trim(value_in(options, option)), "\n", " ");
    if (!value.empty()) settings.network[name] = at_home(value);
  }
  if (const auto seconds = parse_number(value_in(options, "timeout"))) {
    settings.network["UV_HTTP_TIMEOUT"] =
        std::to_string(static_cast<int>(std::clamp(*seconds, 1.0, 86400.0)));
  }
  const std::string keyring = value_in(options, "keyring-provider");
  if (keyring == "subprocess" || keyring == "import") settings.network["UV_KEYRING_PROVIDER"] = "subprocess";
  return settings;
}

}  // namespace

IndexSettings pip_file_settings(const Variables& variables) {
  std::map<std::string, PipOptions> sections;
  for (const auto& file : pip_conf_files(variables)) read_pip_conf(file, sections);
  PipOptions options = sections["install"];
  options.merge(sections["global"]);
  return settings_of_pip(options, variables);
}

IndexSettings pip_variable_settings(const Variables& variables) {
  PipOptions options;
  for (const auto& [name, value] : variables) {
    if (name.starts_with("PIP_")) options[pip_option_name(name.substr(4))] = value;
  }
  // pip reads these two through the requests library, after its own setting.
  for (const char* name : {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}) {
    if (const std::string bundle = value_in(variables, name); !bundle.empty())
      options.try_emplace("cert", bundle);
  }
  return settings_of_pip(options, variables);
}

}  // namespace crashbisect::env
