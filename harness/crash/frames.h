// What a stack frame says about whose code it is.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/event.h"

namespace crashbisect::crash {

// Without folder, version, ABI tag or wheel hash: "/x/libgfortran-040039e1.so.5.0.0" is "libgfortran".
std::string stable_library_name(std::string_view path);
// Without parameters, template arguments, or the suffixes that compilers and CPU dispatch add.
std::string stable_function_name(std::string_view function);

bool is_handler_frame(const NativeFrame& frame);
// Code that every program runs through: libc, the C++ library, allocators, the interpreter, handlers, and
// the machinery of failed checks. Such a frame says nothing of whose bug it is.
bool is_runtime_frame(const NativeFrame& frame);
// Leaves what was on the stack when `signal` arrived. `traced_in_handler` says that a handler took the
// stack, so that its first frames are the handler's even if they have no names.
void drop_handler_frames(std::vector<NativeFrame>& frames, std::string_view signal, bool traced_in_handler);

// Whether the thread was running Python, as far as its native stack shows.
FaultingThread thread_kind_of(const std::vector<NativeFrame>& frames);

bool is_standard_library(const PythonFrame& frame);
// The folder or file in site-packages that holds `path`: "jax", "numpy". Empty for other paths.
std::string top_level_module(std::string_view path);

}  // namespace crashbisect::crash
