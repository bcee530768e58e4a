// The parts of a requirement such as `jax[cpu] >=0.4; python_version > "3.8"`.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace crashbisect::env {

struct RequirementParts {
  std::string name{};        // normalized
  std::string extras{};      // "cpu,tpu"
  std::string specifiers{};  // ">=0.4,<1"
  std::string url{};
  std::string marker{};

  // The version that "==1.2" or "===1.2" names, else "".
  [[nodiscard]] std::string exact_version() const;
  [[nodiscard]] std::string text() const;
};

std::optional<RequirementParts> split_requirement(std::string_view requirement);

}  // namespace crashbisect::env
