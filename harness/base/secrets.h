// Keeps credentials out of everything that is stored or shown.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/process.h"

namespace crashbisect::inline base {

// HF_TOKEN, AWS_SECRET_ACCESS_KEY and the like.
bool looks_secret(std::string_view variable_name);

class SecretMask {
 public:
  // Learns the values of secret-looking variables, and the credentials in any variable's URLs.
  void learn(const Variables& variables);
  // Learns credentials in URLs, and the values of secret-looking options (--api-key X, token=X).
  void learn_arguments(const std::vector<std::string>& argv);

  // Known values become [secret:NAME]. Credentials in URLs and well-known token shapes go too.
  [[nodiscard]] std::string mask(std::string_view text) const;
  // Puts known values back. Throws UserError naming a secret that isn't known any more.
  [[nodiscard]] std::string unmask(std::string_view text) const;

 private:
  std::vector<std::pair<std::string, std::string>> secrets_;  // name and value, longest value first
};

// Makes another program's output safe to store and to show: removes credentials and control characters.
std::string fit_to_show(std::string_view text);

}  // namespace crashbisect::inline base
