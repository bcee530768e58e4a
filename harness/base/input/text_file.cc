#include "base/input/text_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/interrupt.h"
#include "base/text.h"
#include "base/units.h"

namespace crashbisect::inline base {
namespace {

constexpr std::ptrdiff_t max_input_lines = 200'000;

// Stops once past the limit, since the file may never end.
std::string read_bounded(const std::string& path, const Field& named_by) {
  const auto fail = [&] {
    named_by.fail(fmt::format("can't read {}: {}", cited(path), std::generic_category().message(errno)));
  };
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) fail();
  std::string bytes;
  std::array<char, 65536> block{};
  while (bytes.size() <= max_input_bytes) {
    const ssize_t got = ::read(file.get(), block.data(), block.size());
    if (got == 0) break;
    if (got > 0) bytes.append(block.data(), static_cast<size_t>(got));
    if (got < 0 && errno != EINTR) fail();
    check_interrupt();
  }
  return bytes;
}

std::string shown_path(const fs::path& path) {
  const fs::path below = path.lexically_relative(fs::current_path());
  return printable(below.empty() || *below.begin() == ".." ? path.string() : below.string());
}

}  // namespace

std::vector<Field> InputText::lines() const {
  std::vector<Field> found;
  int number = 0;
  // No-break spaces come with lists that were copied from a web page.
  for (const std::string& line : split_lines(replace_all(text, "\xC2\xA0", " "))) {
    ++number;
    const std::string_view content = trim(line);
    if (content.empty()) continue;
    const InputPlace at{place.file, number, static_cast<int>(content.data() - line.data()) + 1};
    found.push_back(
        {.kind = Field::Kind::scalar, .scalar = std::string(content), .place = at, .key_place = at});
  }
  return found;
}

InputText read_input(const Field& path) {
  const fs::path full = path.existing_path();
  std::error_code ignored;
  const bool piped = !fs::is_regular_file(full, ignored) || full.parent_path() == "/dev";
  const fs::path folder = piped ? fs::current_path() : fs::weakly_canonical(full.parent_path(), ignored);
  return decode_input(read_bounded(full.string(), path), {shown_path(full), folder});
}

InputText decode_input(std::string_view bytes, const InputFile& file) {
  const InputPlace place{std::make_shared<InputFile>(file)};
  if (bytes.size() > max_input_bytes) {
    place.fail(fmt::format("the file is too large: the limit is {}", format_size(max_input_bytes)));
  }
  InputText input{decode_text(bytes), place};
  if (input.text.find('\0') != std::string::npos) place.fail("this isn't a text file: it has NUL bytes");
  if (std::count(input.text.begin(), input.text.end(), '\n') > max_input_lines) {
    place.fail(fmt::format("the file is too large: the limit is {} lines", max_input_lines));
  }
  return input;
}

InputText named_input(std::string text, const std::string& name) {
  return {std::move(text), {std::make_shared<InputFile>(InputFile{name})}};
}

}  // namespace crashbisect::inline base
