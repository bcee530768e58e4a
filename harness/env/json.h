// Reads the JSON of other programs, whose shape we don't control: what is missing or of another type is
// empty.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace crashbisect::env {

class JsonView {
 public:
  // Text that isn't JSON gives an empty view.
  static JsonView parse(std::string_view text);

  JsonView operator[](const std::string& key) const;
  [[nodiscard]] bool has(const std::string& key) const;
  [[nodiscard]] std::vector<std::string> keys() const;
  [[nodiscard]] std::vector<JsonView> items() const;
  [[nodiscard]] std::vector<std::string> texts() const;
  [[nodiscard]] std::string text() const;
  [[nodiscard]] double number() const;
  [[nodiscard]] bool is_true() const;

 private:
  // Untyped, so that only one file pays for the JSON library's header. It shares ownership of the document.
  std::shared_ptr<const void> node_;
};

}  // namespace crashbisect::env
