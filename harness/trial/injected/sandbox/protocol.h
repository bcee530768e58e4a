// What the worker and the library in this folder agree on: a table of the file names that a trial has
// changed, the mark with which a call that only reads gets past the trial's filter, and how a host's name is
// reported. It is read as C and as C++.
#pragma once

#include <netinet/in.h>

#define CHANGED_NAMES_VARIABLE "CRASHBISECT_CHANGED_NAMES"
#define IMPORT_LIST_VARIABLE "CRASHBISECT_IMPORTS"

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
  // A call of connect with this descriptor passes a HostReport.
  host_report_descriptor = -0x6372,
};

struct HostReport {
  struct sockaddr_in6 address;  // or a sockaddr_in; all zero before the name is looked up
  char name[256];
};

// The file that IMPORT_LIST_VARIABLE names. `used` is beyond its end once the list has overflowed.
struct ImportList {
  size_t used;
  char lines[1 << 18];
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
