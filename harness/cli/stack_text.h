// Stacks as plain text for a terminal.
#pragma once

#include <string>
#include <vector>

#include "model/stack.h"

namespace crashbisect::cli {

enum class NativeFrames {
  all,
  innermost,  // the first few of each stack; the text points to --json for the rest
};

// A pool's threads have one stack, which is given once.
std::string threads_text(const std::vector<Thread>& threads, NativeFrames shown = NativeFrames::innermost);

}  // namespace crashbisect::cli
