#include "model/job_sources.h"

#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "base/files.h"
#include "base/process.h"
#include "base/text.h"

namespace crashbisect::inline model {
namespace {

// These keep the search short in a project of any size. Larger files are data.
constexpr size_t most_source_files = 2000;
constexpr size_t most_folder_entries = 10'000;
constexpr std::uintmax_t largest_code_file = 4 << 20;
constexpr std::uintmax_t largest_other_file = 128 << 10;

bool is_python_file(const fs::path& path) {
  return path.extension() == ".py" || path.extension() == ".ipynb";
}

class SourceFinder {
 public:
  SourceFinder(fs::path cwd, std::vector<fs::path> roots) : cwd_(std::move(cwd)), roots_(std::move(roots)) {}

  void add_file(const fs::path& path) {
    std::error_code unreadable;
    const std::uintmax_t size = fs::file_size(path, unreadable);
    if (unreadable || size == 0 || size > (is_python_file(path) ? largest_code_file : largest_other_file))
      return;
    if (files_.size() < most_source_files && seen_.insert(path.lexically_normal()).second)
      files_.push_back(path);
  }

  // The file, or those in the folder that `is_wanted`. Hidden folders, such as .venv, are left out.
  void add_tree(const fs::path& path, bool (*is_wanted)(const fs::path&)) {
    add_file(path);
    std::set<fs::path> sorted;
    std::error_code unreadable;
    size_t visited = 0;
    for (fs::recursive_directory_iterator entry(path, unreadable), end;
         entry != end && ++visited < most_folder_entries; entry.increment(unreadable)) {
      if (entry->path().filename().string().starts_with('.')) entry.disable_recursion_pending();
      if (is_wanted(entry->path())) sorted.insert(entry->path());
    }
    for (const fs::path& file : sorted) add_file(file);
  }

  // Any word may name a file, also within --config=a.yaml, a.py::test_b or the command of `sh -c`.
  void add_command(const std::vector<std::string>& argv) {
    static const RE2 piece(R"(([^\s=:,;"'@<>|&()]+))", RE2::Latin1);
    static const RE2 pytest(R"((?:^|[ /])pytest(?: |$))", RE2::Latin1);
    const bool runs_tests = RE2::PartialMatch(join(argv, " "), pytest);
    if (runs_tests) add_file(cwd_ / "conftest.py");
    std::string previous;
    for (const std::string& word : argv) {
      add_file(cwd_ / word);
      follow(word, cwd_);
      re2::StringPiece rest(word);
      for (std::string name; RE2::FindAndConsume(&rest, piece, &name); previous = name) {
        runs_tests ? add_tree(cwd_ / name, is_python_file) : add_file(cwd_ / name);
        if (previous == "-m") add_module(name + ".__main__", cwd_);
      }
    }
    if (runs_tests) add_tree(cwd_ / "tests", is_python_file);
  }

  // Adds what `text`, which is in `folder`, imports or names.
  void follow(const std::string& text, const fs::path& folder) {
    static const RE2 import(R"((?:\bfrom[ \t]+([\w.]+)[ \t]+)?\bimport[ \t]+(\([^)]*|(?:[\w., \t]|\\\n)+))",
                            RE2::Latin1);
    static const RE2 name(R"(([\w.]+))", RE2::Latin1);
    static const RE2 file(R"(([\w./-]*\.(?:py|sh|env(?:\.\w+)?|ya?ml|toml|json|ini|cfg|conf))\b)",
                          RE2::Latin1);
    re2::StringPiece rest(text);
    for (std::string from, names; RE2::FindAndConsume(&rest, import, &from, &names);) {
      if (!from.empty()) add_module(from, folder);
      if (!from.empty() && !from.ends_with('.')) from += '.';
      re2::StringPiece list(names);
      for (std::string one; RE2::FindAndConsume(&list, name, &one);) add_module(from + one, folder);
    }
    rest = text;
    for (std::string path; RE2::FindAndConsume(&rest, file, &path);) {
      add_file(folder / path);
      add_file(cwd_ / path);
    }
  }

  std::vector<JobSource> read_all() {
    // A script's own folder is on the path of all that it imports.
    for (const fs::path& file : files_) {
      if (is_python_file(file) && std::ranges::count(roots_, file.parent_path()) == 0)
        roots_.push_back(file.parent_path());
    }
    std::vector<JobSource> texts;
    for (size_t next = 0; next < files_.size();) {
      const fs::path file = files_[next++];
      std::string text = try_read_file(file).value_or("");
      if (text.find('\0') != std::string::npos) continue;
      follow(text, file.parent_path());
      texts.push_back({file.lexically_normal(), std::move(text)});
    }
    return texts;
  }

 private:
  // "a.b" may be a/__init__.py and a/b.py under any root; "..a" is relative to `folder`.
  void add_module(const std::string& module, const fs::path& folder) {
    const size_t dots = std::min(module.find_first_not_of('.'), module.size());
    std::vector<fs::path> places{folder};
    for (size_t up = 1; up < dots; ++up) places[0] /= "..";
    if (dots == 0) places.insert(places.end(), roots_.begin(), roots_.end());
    for (fs::path place : places) {
      for (const std::string& part : split(module.substr(dots), '.')) {
        place /= part;
        if (!modules_.insert(place).second) continue;
        add_file(place / "__init__.py");
        add_file(place.string() + ".py");
      }
    }
  }

  fs::path cwd_;
  std::vector<fs::path> roots_;
  std::vector<fs::path> files_;
  std::set<std::string> seen_;
  std::set<std::string> modules_;  // places that were looked at already
};

}  // namespace

std::vector<JobSource> read_job_sources(const Recipe& recipe) {
  const Workload& work = recipe.workload;
  // A job without a folder of its own has only its script and `files`.
  const fs::path cwd = work.cwd.empty() ? "/dev/null" : work.cwd;
  std::vector<fs::path> roots{cwd, cwd / "src"};
  for (const std::string& path : split(variable("PYTHONPATH").value_or(""), ':')) {
    if (!path.empty() && !contains(path, "-packages")) roots.push_back(cwd / path);
  }
  for (const LockEntry& local : recipe.environment.locals)
    roots.insert(roots.end(), {local.source, local.source + "/src"});

  SourceFinder finder(cwd, roots);
  finder.add_file(work.script);
  finder.add_file(cwd / ".env");
  finder.follow(work.code, cwd);
  if (!work.module.empty()) finder.add_command({"-m", work.module});
  for (const auto* argv : {&work.command, &work.args, &work.setup, &work.reset}) finder.add_command(*argv);
  // A console script imports the project's main module.
  if (!work.command.empty()) {
    const std::string path = recipe.environment.copy_of + "/bin:" + variable("PATH").value_or("");
    finder.add_file(find_program(work.command[0], path).value_or(""));
  }
  for (const auto& [name, path] : work.files) finder.add_tree(path, [](const fs::path&) { return true; });
  return finder.read_all();
}

}  // namespace crashbisect::inline model
