// Lists the releases of CPython that uv and conda know.
#pragma once

#include <vector>

#include "env/conda/conda.h"
#include "env/toolbox.h"

namespace crashbisect::env {

// As Installer::releases for "python". Throws Error if no source answers.
std::vector<Release> python_releases(const EnvironmentSpec& spec, Toolbox& toolbox, Conda& conda);

// Sorts and merges what the sources list, from 3.6 on. CPython numbers its patch releases without gaps, so
// one that no source lists exists all the same: it is added, as not installable.
std::vector<Release> merge_python_releases(const std::vector<Release>& listed);

}  // namespace crashbisect::env
