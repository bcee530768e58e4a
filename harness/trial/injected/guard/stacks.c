// Takes stacks, and keeps each distinct one once, in a bounded amount of memory.
#include <string.h>

#include "guard.h"

enum { kept_bytes = 256 << 20, kept_buckets = 1 << 19 };
enum { native_depth = 32, python_depth = 10 };
// Imports make most of a job's distinct stacks and few of its bugs. They get short ones, and half the room.
enum { import_native_depth = 8, import_python_depth = 2 };
// An interpreter whose structures aren't as we think would fault at every malloc.
enum { most_python_faults = 50 };

typedef struct Kept {
  const struct Kept* next;
  uint64_t hash;
  char value[];
} Kept;

static char* room;
static size_t room_used;
static const Kept* buckets[kept_buckets];
static int python_faults;
static Module own_module;
static PER_THREAD bool is_tracing;

// The linker defines it, after the code of this library.
extern const char etext[] __attribute__((visibility("hidden")));

void start_stacks(void) {
  room = reserve(kept_bytes);
  find_module((uintptr_t)start_stacks, &own_module);
}

const void* find_kept(uint64_t hash) {
  for (const Kept* kept = LOAD(buckets[hash % kept_buckets]); kept != NULL; kept = kept->next) {
    if (kept->hash == hash) return kept->value;
  }
  return NULL;
}

const void* keep(uint64_t hash, const void* value, size_t size) {
  const size_t bytes = (sizeof(Kept) + size + 7) / 8 * 8;
  const size_t end = ADD(room_used, bytes);
  if (room == NULL || end > kept_bytes) return NULL;
  Kept* kept = (Kept*)(room + end - bytes);
  memcpy(kept->value, value, size);
  kept->hash = hash;
  const Kept** bucket = &buckets[hash % kept_buckets];
  kept->next = LOAD(*bucket);
  while (!__atomic_compare_exchange_n(bucket, &kept->next, kept, true, __ATOMIC_RELEASE, __ATOMIC_RELAXED))
    continue;
  return kept->value;
}

uint64_t call_site_of(const Stack* stack) {
  const size_t depth = 6;
  uint64_t site = stack->is_import;
  for (size_t i = 0; i < stack->native_count && i < depth; ++i) site = mix(site, stack->frames[i]);
  return site;
}

typedef struct {
  const ucontext_t* context;
  Frame frame;
  volatile size_t native_count;
  size_t python_count;
  uintptr_t native[native_depth];
  const PythonFrame* python[python_depth];
} Walk;

static void walk_native(void* argument) {
  Walk* walk = argument;
  const size_t depth = walk->native_count;
  walk->native_count = 0;
  bool interrupted = walk->context != NULL;
  do {
    const uintptr_t pc = walk->frame.pc;
    // One more makes an interrupted instruction look like the return address that every other frame has.
    if (pc < own_module.base || pc > (uintptr_t)etext) walk->native[walk->native_count++] = pc + interrupted;
    if (!step_out(&walk->frame, interrupted)) return;
    interrupted = false;
  } while (walk->native_count < depth);
}

static void walk_python(void* argument) {
  Walk* walk = argument;
  walk->python_count = python_frames(walk->python, python_depth);
}

static const Stack* keep_stack(const Walk* walk, bool is_import) {
  union {
    Stack stack;
    char room[sizeof(Stack) + sizeof walk->native + sizeof walk->python];
  } made;
  Stack* stack = &made.stack;
  *stack = (Stack){(uint16_t)walk->native_count, (uint16_t)walk->python_count, is_import};
  const size_t count = (size_t)stack->native_count + stack->python_count;
  uint64_t hash = is_import;
  for (size_t i = 0; i < count; ++i) {
    stack->frames[i] =
        i < stack->native_count ? walk->native[i] : (uintptr_t)walk->python[i - stack->native_count];
    hash = mix(hash, stack->frames[i]);
  }
  const Stack* known = find_kept(hash);
  if (known != NULL || (is_import && LOAD(room_used) > kept_bytes / 2)) return known;
  return keep(hash, stack, sizeof(Stack) + count * sizeof(uintptr_t));
}

__attribute__((noinline)) Trace trace_here(const ucontext_t* context) {
  Trace trace = {NULL, this_thread()->id};
  if (is_tracing) return trace;
  is_tracing = true;
  Walk walk;
  walk.context = context;
  walk.python_count = 0;
  if (context != NULL) {
    walk.frame = interrupted_frame(context);
  } else {
    // Asking for the frame's address makes this function save its caller's frame pointer there.
    walk.frame = (Frame){(uintptr_t)__builtin_return_address(0), (uintptr_t)__builtin_dwarf_cfa(),
                         *(const uintptr_t*)__builtin_frame_address(0), 0};
  }
  if (LOAD(python_faults) < most_python_faults && !read_safely(walk_python, &walk)) ADD(python_faults, 1);
  bool is_import = python_is_starting();
  for (size_t i = 0; i < walk.python_count; ++i) is_import |= walk.python[i]->is_import;
  const bool is_short = is_import && context == NULL;
  if (is_short && walk.python_count > import_python_depth) walk.python_count = import_python_depth;
  walk.native_count = is_short ? import_native_depth : native_depth;
  read_safely(walk_native, &walk);
  trace.stack = keep_stack(&walk, is_short);
  is_tracing = false;
  return trace;
}
