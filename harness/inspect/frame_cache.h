// Reading a large library's symbols takes a good part of a short trial, and trials crash in the same places.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "model/stack.h"

namespace crashbisect::inspect {

class FrameCache {
 public:
  using FramesByOffset = std::map<std::uint64_t, NativeFrame>;

  // The frames that were named in this file as it is now, to read and to add to. Null if there is no such
  // file. Valid until the next call.
  FramesByOffset* frames_of(const std::string& path);

 private:
  std::map<std::string, FramesByOffset> by_file_;
};

}  // namespace crashbisect::inspect
