#include "crash/init/script.h"

#include <algorithm>
#include <set>

#include "base/embedded.h"
#include "base/files.h"
#include "base/text.h"
#include "crash/init/metadata.h"
#include "crash/pattern.h"
#include "packaging/version.h"

namespace crashbisect::crash {
namespace {

constexpr std::pair<std::string_view, std::string_view> renamed_modules[] = {
    {"Bio", "biopython"},
    {"Crypto", "pycryptodome"},
    {"OpenGL", "pyopengl"},
    {"OpenSSL", "pyopenssl"},
    {"PIL", "pillow"},
    {"absl", "absl-py"},
    {"attr", "attrs"},
    {"bs4", "beautifulsoup4"},
    {"cv2", "opencv-python"},
    {"dateutil", "python-dateutil"},
    {"dotenv", "python-dotenv"},
    {"faiss", "faiss-cpu"},
    {"fitz", "pymupdf"},
    {"gin", "gin-config"},
    {"git", "gitpython"},
    {"google", "protobuf"},
    {"grpc", "grpcio"},
    {"haiku", "dm-haiku"},
    {"hydra", "hydra-core"},
    {"jwt", "pyjwt"},
    {"mpl_toolkits", "matplotlib"},
    {"orbax", "orbax-checkpoint"},
    {"osgeo", "gdal"},
    {"pkg_resources", "setuptools"},
    {"serial", "pyserial"},
    {"skimage", "scikit-image"},
    {"sklearn", "scikit-learn"},
    {"sonnet", "dm-sonnet"},
    {"tree", "dm-tree"},
    {"umap", "umap-learn"},
    {"yaml", "pyyaml"},
    {"zmq", "pyzmq"},
};

struct Import {
  std::string module;
  bool optional = false;
};

bool is_standard_module(const std::string& module) {
  static const std::string names =
      " " + replace_all(embedded_file("crash/embedded/standard_modules.txt"), "\n", " ");
  return module.starts_with('_') || contains(names, " " + module + " ");
}

std::vector<Import> imports_in(std::string_view source) {
  static const BytePattern text_or_comment(
      R"re((?s)"""(?:\\.|[^\\])*?"""|'''(?:\\.|[^\\])*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|#[^\n]*|\\\n)re");
  static const BytePattern guard(R"(^(?:try|except\b[^:]*|if (?:typing\.)?TYPE_CHECKING)\s*:)");
  static const BytePattern statement(R"((?:^|:)\s*(?:from\s+(\w+)[\w.]*\s+import\b|import\s+(.+)))");
  static const BytePattern first_name(R"(^\s*(\w+))");
  std::vector<Import> imports;
  size_t guard_indent = std::string::npos;
  for (const std::string& line : split_lines(text_or_comment.replace_in(std::string(source), " "))) {
    const size_t indent = line.find_first_not_of(" \t");
    if (indent == std::string::npos) continue;
    if (indent <= guard_indent) guard_indent = guard.found_in(trim(line)) ? indent : std::string::npos;
    for (const std::string& part : split(line, ';')) {
      std::string from, list;
      if (!statement.found_in(part, &from, &list)) continue;
      for (const std::string& item : split(from + list, ',')) {
        std::string module;
        if (first_name.found_in(item, &module))
          imports.push_back({module, guard_indent != std::string::npos});
      }
    }
  }
  return imports;
}

// The Python files of the module `name` in `folder`, after the path to copy. Empty if there is none.
std::vector<fs::path> local_module(const fs::path& folder, const std::string& name) {
  std::error_code ignored;
  if (const fs::path file = folder / (name + ".py"); fs::is_regular_file(file, ignored)) return {file, file};
  std::vector<fs::path> paths{folder / name};
  for (fs::recursive_directory_iterator entry(folder / name, ignored), end; entry != end;
       entry.increment(ignored)) {
    if (entry->path().extension() == ".py" && entry->is_regular_file(ignored)) paths.push_back(entry->path());
  }
  // A folder of data that is named like a package doesn't hide the package.
  if (paths.size() == 1) paths.clear();
  return paths;
}

}  // namespace

std::string package_of_module(std::string_view module) {
  for (const auto& [imported, package] : renamed_modules) {
    if (module == imported) return std::string(package);
  }
  return normalize_name(module);
}

ScriptNeeds read_script_needs(const fs::path& script) {
  const std::string source = decode_text(read_file(script));
  ScriptNeeds needs = read_inline_metadata(source, script.string());
  const fs::path folder = fs::absolute(script).parent_path();
  std::set<std::string> locals{script.stem().string()}, required, optional;
  std::vector<Import> pending = imports_in(source);
  while (!pending.empty()) {
    const Import import = pending.back();
    pending.pop_back();
    if (locals.contains(import.module)) continue;
    const std::vector<fs::path> local = local_module(folder, import.module);
    if (!local.empty()) {
      locals.insert(import.module);
      needs.local_modules.push_back(local.front());
      for (auto file = local.begin() + 1; file != local.end(); ++file) {
        const std::vector<Import> more = imports_in(decode_text(try_read_file(*file).value_or("")));
        pending.insert(pending.end(), more.begin(), more.end());
      }
    } else if (!is_standard_module(import.module)) {
      (import.optional ? optional : required).insert(package_of_module(import.module));
    }
  }
  std::sort(needs.local_modules.begin(), needs.local_modules.end());
  if (needs.declared) return needs;
  needs.requirements.assign(required.begin(), required.end());
  std::set_difference(optional.begin(), optional.end(), required.begin(), required.end(),
                      std::back_inserter(needs.optional));
  return needs;
}

}  // namespace crashbisect::crash
