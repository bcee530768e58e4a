#include "env/health_check.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/units.h"
#include "env/conda/conda.h"
#include "env/index/listing.h"
#include "env/probe.h"
#include "env/pythons.h"

namespace crashbisect::env {
namespace {

std::string version_said_by(const std::string& program) {
  const auto words = words_of(run_tool({.argv = {program, "--version"}, .timeout = 60}).output);
  const auto number =
      std::ranges::find_if(words, [](auto& word) { return Version::parse(word).has_value(); });
  return fmt::format("{} at {}", number == words.end() ? "an unknown version" : *number, program);
}

HealthCheck check_uv(Toolbox& toolbox) {
  if (const auto uv = toolbox.find_uv()) return {"uv", true, version_said_by(*uv)};
  return {"uv", false, find_program("uv") ? "the one on PATH is too old" : "not on PATH",
          fmt::format("The first run installs it into {}. Without an index, put uv on PATH yourself.",
                      toolbox.options().tools)};
}

HealthCheck check_conda() {
  if (const auto conda = find_conda()) return {"conda", true, version_said_by(*conda)};
  return {"conda", false, "no micromamba, mamba or conda",
          "Only recipes with conda packages need one. micromamba is one file and needs no root."};
}

HealthCheck check_pythons(const std::string& tools) {
  std::set<Version> found;
  for (const auto& program : python_candidates("3", tools)) {
    const auto python = probe_interpreter(program);
    if (const auto version = python ? Version::parse(python->version) : std::nullopt) found.insert(*version);
  }
  std::vector<std::string> versions;
  for (const auto& version : found) versions.push_back(version.text());
  if (!versions.empty())
    return {"python", true, join(versions, ", ") + "; others are fetched when asked for"};
  return {"python", false, "none found", "Install Python 3, or put uv on PATH, which can fetch one."};
}

std::vector<HealthCheck> check_index(Toolbox& toolbox, const Sources& sources) {
  const std::string mend = "Check the network and your uv or pip settings, or give --index or --find-links.";
  try {
    const IndexSettings settings = index_settings(sources);
    if (settings.no_index == true) {
      return {{"index", true,
               "not used; " +
                   count_of(static_cast<long long>(settings.find_links.size()), "find-links location")}};
    }
    const std::string address =
        fit_to_show(settings.index.empty() ? toolbox.default_index() : settings.index);
    // Any index that mirrors the public one has pip.
    const auto releases = IndexReader(toolbox).releases("pip", {.sources = sources});
    if (releases.empty())
      return {{"index", false, address + " answers, but doesn't list pip",
               "That is fine for a private index. Otherwise, check its address."}};
    const HealthCheck index{"index", true, address};
    if (std::ranges::any_of(releases, [](auto& release) { return !release.date.empty(); })) {
      return {index, {"dates", true, "the index gives upload dates"}};
    }
    return {index,
            {"dates", false, "the index gives no upload dates",
             "as_of, --good-date and --bad-date can't hold packages back: pin them, or use a lock."}};
  } catch (const Error& error) {
    return {{"index", false, error.what(), mend}};
  }
}

HealthCheck check_disk(const std::string& cache) {
  // One environment of a GPU framework takes about this much, downloads included.
  constexpr std::uint64_t ample = std::uint64_t{10} << 30;
  std::error_code failure;
  fs::path nearest = fs::absolute(cache);
  while (!fs::exists(nearest, failure) && nearest != nearest.parent_path()) nearest = nearest.parent_path();
  const std::uint64_t available = fs::space(nearest, failure).available;
  if (failure || !fs::is_directory(nearest) || access(nearest.c_str(), W_OK) != 0) {
    return {"disk", false, "can't write " + cache, "Give another --cache, or set CRASHBISECT_CACHE."};
  }
  return {"disk", available >= ample, fmt::format("{} free for {}", format_size(available), cache),
          available >= ample
              ? ""
              : "Large frameworks need more: run `crashbisect clean --all`, or give another --cache."};
}

}  // namespace

std::vector<HealthCheck> check_installer(const InstallerOptions& options, const Sources& sources) {
  Toolbox toolbox(options);
  std::vector<HealthCheck> checks{check_uv(toolbox), check_conda(), check_pythons(options.tools)};
  std::ranges::move(check_index(toolbox, sources), std::back_inserter(checks));
  checks.push_back(check_disk(options.cache));
  return checks;
}

}  // namespace crashbisect::env
