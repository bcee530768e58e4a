// Caches the locks that requests resolved to. Failures aren't cached, since an index may recover.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "packaging/lock.h"

namespace crashbisect::env {

struct Resolution {
  Lock lock{};
  std::vector<std::string> notes{};
  bool settled = true;  // no later upload to an index could change it
};

enum class Freshness { required, any };

void remember_resolution(const fs::path& cache, const std::string& key, const Resolution& resolution);
// One that isn't settled stays fresh for ten minutes.
std::optional<Resolution> recall_resolution(const fs::path& cache, const std::string& key,
                                            Freshness freshness);

}  // namespace crashbisect::env
