// Finds and masks credentials in one text. model/redactor.h applies this to all that is stored or shared.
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
  // Learns the secrets of code or of a configuration file, such as API_KEY = "...".
  void learn_source(const std::string& text);
  // Keeps the name of each [secret:NAME] in `text` from going to another value. A variable supplies the value
  // where it isn't known: NAME, or NAME_2 for NAME~2. Returns whether all the values are known.
  bool reserve_marks(std::string_view text);

  // Known values become [secret:NAME]. Credentials in URLs and well-known token shapes go too.
  [[nodiscard]] std::string mask(std::string_view text) const;
  // Puts known values back. Throws UserError naming a secret that isn't known any more.
  [[nodiscard]] std::string unmask(std::string_view text) const;

 private:
  // Name and value, longest value first. The value of a reserved name is empty.
  std::vector<std::pair<std::string, std::string>> secrets_;
};

// The NAME of each [secret:NAME] in `text`, each once.
std::vector<std::string> masked_names(std::string_view text);

// Makes another program's output safe to store and to show: removes credentials and control characters.
std::string fit_to_show(std::string_view text);

}  // namespace crashbisect::inline base
