// Finds the files in which a job may keep a secret. It runs nothing, so it goes by the text of imports.
#pragma once

#include <string>
#include <vector>

#include "model/recipe.h"

namespace crashbisect::inline model {

struct JobSource {
  std::string path;
  std::string text;
};

// The content of the script and `files`, of the text files that the command names, of .env, and of the
// project's modules and configuration files that any of these import or name. Installed packages, large files
// and files that can't be read are left out. The same files always come in the same order.
std::vector<JobSource> read_job_sources(const Recipe& recipe);

}  // namespace crashbisect::inline model
