// What the worker and reads.c agree on: a table of the file names that a trial has changed, and the mark with
// which a system call that only reads gets past the trial's filter. It is read as C and as C++.
#pragma once

#define CHANGED_NAMES_VARIABLE "CRASHBISECT_CHANGED_NAMES"

enum {
  // The table has one byte of flags for each hash of a name. Names that collide only cost time.
  changed_names_size = 1 << 18,
  // A flag: the name is changed where it ends a path.
  changed_as_last = 1,
  // A flag: the name is changed wherever it stands in a path, as that of a new symbolic link is.
  changed_anywhere = 2,
  // The slot whose flag says that every path may be changed. No name has it.
  changed_everything_slot = 0,
  // The kernel ignores the upper half of a descriptor's argument, so the mark goes there.
  unfiltered_call_mark = 0x63726173,
};

// By FNV-1a.
static inline unsigned changed_name_slot(const char* name, const char* end) {
  unsigned hash = 2166136261U;
  for (; name != end; ++name) hash = (hash ^ (unsigned char)*name) * 16777619U;
  return 1 + hash % (changed_names_size - 1);
}

static inline long marked_descriptor(int descriptor) {
  return (long)((unsigned long)unfiltered_call_mark << 32 | (unsigned)descriptor);
}
