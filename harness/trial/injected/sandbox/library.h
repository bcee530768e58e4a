// What the files of this library share.
#pragma once

#include <sys/types.h>

// The C library's headers declare these names in ways that differ between its versions, so our functions have
// names of their own and are exported under the library's.
#define EXPORTED_AS(name, function)                          \
  extern __typeof__(function) exported_##name __asm__(#name) \
      __attribute__((alias(#function), visibility("default")))

// As openat, without waiting for the worker if the path is unchanged. `name_flags`, unless null, is then set
// to the flags of the path's last name in the table of changed names, and otherwise left as it is.
int open_file(int folder, const char* path, int flags, mode_t mode,
              const volatile unsigned char** name_flags);

// For a file that stat has found.
void note_if_module(const char* path);
