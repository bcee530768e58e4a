// From addresses to libraries and function names.
#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "model/stack.h"

struct Dwfl;

namespace crashbisect::inspect {

// A frame for each address that lies in a library. It has a function only if a symbol covers the address:
// in a stripped library the nearest symbol is some other function's.
std::map<std::uint64_t, NativeFrame> locate_code(Dwfl* dwfl, const std::set<std::uint64_t>& addresses);

}  // namespace crashbisect::inspect
