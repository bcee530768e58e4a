#include <fcntl.h>
#include <fmt/format.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <memory>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "cli/command.h"
#include "crash/init/draft.h"
#include "crash/log/reader.h"
#include "env/installed.h"
#include "packaging/version.h"

namespace crashbisect::cli {
namespace {

struct InitFlags {
  std::string source;
  std::string output;
};

crash::DraftPlace place_with_environment(const fs::path& recipe) {
  crash::DraftPlace place{.recipe = recipe, .environment = env::active_environment().value_or("")};
  if (place.environment.empty()) return place;
  const Lock installed = env::inspect_environment(place.environment);
  place.default_python = installed.python;
  for (const LockEntry& entry : installed.entries) {
    if (entry.kind != EntryKind::local) place.installed[normalize_name(entry.name)] = entry.version;
  }
  return place;
}

std::string draft_recipe(const std::string& source, const fs::path& recipe) {
  // A pipe can be read only once, so it is taken for a log.
  std::error_code ignored;
  if (source != "-" && fs::is_regular_file(source, ignored)) {
    std::string beginning(4096, '\0');
    beginning.resize(std::ifstream(source).read(beginning.data(), std::ssize(beginning)).gcount());
    const crash::DraftSource kind = crash::draft_source_of(source, decode_text(beginning));
    if (kind == crash::DraftSource::python_script)
      return crash::draft_for_python_script(source, place_with_environment(recipe));
    if (kind == crash::DraftSource::shell_script) return crash::draft_for_shell_script(source, {recipe});
  }
  const crash::LogReading log = crash::read_log_file(source);
  if (log.deaths.empty() && log.versions.empty()) {
    throw UserError(fmt::format(
        "{} is neither a script nor a log that shows a failure; a script's name ends in .py or .sh", source));
  }
  return crash::draft_for_log(log, source, {recipe});
}

void write_new_file(const fs::path& path, std::string_view content) {
  make_folders(fs::absolute(path).parent_path());
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file && errno == EEXIST)
    throw UserError(fmt::format("{} exists already; name a new file with -o", path.string()));
  if (!file) throw UserError(fmt::format("cannot write {}: {}", path.string(), std::strerror(errno)));
  if (write_all(file.get(), content)) return;
  const std::string cause = std::strerror(errno);
  remove_tree(path);
  throw Error(fmt::format("cannot write {}: {}", path.string(), cause));
}

int run_init(const InitFlags& flags) {
  if (flags.source.empty())
    throw UserError("name a script or a crash log: crashbisect init repro.py -o recipe.yaml");
  if (flags.output.empty() || flags.output == "-") {
    std::fputs(draft_recipe(flags.source, {}).c_str(), stdout);
    return exit_code::ok;
  }
  fs::path recipe = flags.output;
  if (std::error_code ignored; !recipe.has_filename() || fs::is_directory(recipe, ignored))
    recipe /= "recipe.yaml";
  write_new_file(recipe, draft_recipe(flags.source, recipe));
  const std::string name = printable(shell_quote(recipe.string()));
  std::fputs(fmt::format("Wrote {0}. Look it over, then: crashbisect run {0}\n", name).c_str(), stderr);
  return exit_code::ok;
}

}  // namespace

Command init_command() {
  const auto flags = std::make_shared<InitFlags>();
  return {.name = "init",
          .summary = "Draft a recipe from a script or a crash log",
          .examples =
              "  crashbisect init repro.py -o recipe.yaml\n"
              "  crashbisect init slurm-1234.out",
          .options = {{"source", "SCRIPT|LOG",
                       "A Python or shell script, a log, or - for a log on standard input", &flags->source},
                      {"-o,--output", "FILE", "Save the recipe in this new file instead of printing it",
                       &flags->output}},
          .run = [flags] { return run_init(*flags); }};
}

}  // namespace crashbisect::cli
