#include "plan/workload_files.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/units.h"
#include "model/launch.h"

namespace crashbisect::plan {
namespace {

// They are copied for every trial, and kept in the run's database.
constexpr std::uintmax_t most_workload_bytes = 64 << 20;

class FileCollector {
 public:
  void add(const std::string& name, const fs::path& path) {
    if (!fs::is_directory(path)) return add_file(name, path);
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path)) {
      const bool is_bytecode = entry.path().parent_path().filename() == "__pycache__";
      if (entry.is_regular_file() && !is_bytecode)
        add_file(name / entry.path().lexically_relative(path), entry.path());
    }
  }

  WorkloadFiles files;

 private:
  void add_file(const std::string& name, const fs::path& path) {
    if (!fs::is_regular_file(path))
      throw UserError(fmt::format("the workload's file {} is gone", path.string()));
    bytes_ += fs::file_size(path);
    if (bytes_ > most_workload_bytes) {
      throw UserError(
          fmt::format("with {}, the workload's files exceed {}; list data under inputs:, which is linked",
                      path.string(), format_size(most_workload_bytes)));
    }
    files.hashes[path] = sha256(files.contents[name] = read_file(path));
  }

  std::uintmax_t bytes_ = 0;
};

}  // namespace

WorkloadFiles read_workload_files(const Workload& workload) {
  FileCollector collector;
  if (!workload.script.empty()) collector.add(script_name(workload), workload.script);
  if (!workload.code.empty()) collector.files.contents[script_name(workload)] = workload.code;
  for (const auto& [name, path] : workload.files) collector.add(name, path);
  if (runs_notebook(workload))
    collector.files.contents[notebook_runner] = embedded_file("engine/embedded/run_notebook.py");
  // Other files that a command names may be its data or its output.
  for (const std::string& word : workload.cwd.empty() ? std::vector<std::string>{} : workload.command) {
    const fs::path path = (fs::path(workload.cwd) / word).lexically_normal();
    std::error_code ignored;
    if ((word.ends_with(".py") || word.ends_with(".sh") || word.ends_with(".ipynb")) &&
        fs::is_regular_file(path, ignored)) {
      const fs::path relative = path.lexically_relative(workload.cwd);
      collector.add(*relative.begin() == ".." ? path.filename() : relative, path);
    }
  }
  return std::move(collector.files);
}

void refuse_edited_workload(const Plan& plan, const WorkloadFiles& now) {
  for (const auto& [ours, theirs] :
       {std::pair(&plan.workload_hashes, &now.hashes), std::pair(&now.hashes, &plan.workload_hashes)}) {
    for (const auto& [path, hash] : *ours) {
      if (theirs->contains(path) && theirs->at(path) == hash) continue;
      throw UserError(
          fmt::format("{} has changed since run {} began, and trials of two workloads can't be pooled; "
                      "undo the edit, or start a new run",
                      path, plan.id));
    }
  }
}

EditWatch::EditWatch(const Plan& plan) {
  const Workload& workload = plan.recipe.workload;
  for (const auto& [path, hash] : plan.workload_hashes) {
    const bool runs_from_snapshot = path == workload.script && workload.cwd.empty();
    if (!runs_from_snapshot) files_.push_back({path, hash});
  }
}

void EditWatch::refuse_edit() {
  for (Watched& file : files_) {
    std::error_code gone;
    const fs::file_time_type modified = fs::last_write_time(file.path, gone);
    if (file.matched_at == modified) continue;
    if (sha256(try_read_file(file.path).value_or("")) != file.hash) {
      throw UserError(
          fmt::format("{} was changed during the run, and trials of two workloads can't be pooled; "
                      "undo the edit and `crashbisect resume`, or start a new run",
                      file.path));
    }
    file.matched_at = modified;
  }
}

}  // namespace crashbisect::plan
