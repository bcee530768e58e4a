// The kinds of value that recipes and flags share. Each reader checks one and gives its normal form.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/input/field.h"
#include "base/url.h"

namespace crashbisect::inline base {

double read_seconds(const Field& field);
int read_count(const Field& field);
std::string read_day(const Field& field);
std::string read_variable_name(const Field& field);

// A URL; a folder becomes a file: URL.
std::string read_index_url(const Field& field);
std::string read_url_or_path(const Field& field);

// A list, or one string split as a shell would split it. What only a shell could do is refused.
std::vector<std::string> read_argv(const Field& field);

// The two sides of a flag's NAME=VALUE or NAME==VALUE. `form` shows what was wanted.
std::pair<Field, Field> read_assignment(const Field& field, std::string_view form);

}  // namespace crashbisect::inline base
