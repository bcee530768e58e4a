// The guard: the library that `explain` loads into a job. It watches the heap (heap.c, faults.c, pauses.c)
// and the locks (locks.c), and writes what it sees as records in the folder that CRASHBISECT_GUARD names
// (records.c).
// ../guard_records.cc reads them when the trial has ended.
//
// It runs inside malloc and pthread_mutex_lock, so it calls nothing that allocates or takes a lock of libc.
#pragma once

#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#define EXPORTED __attribute__((visibility("default")))
// Any other kind of thread-local variable may be allocated with malloc.
#define PER_THREAD __thread __attribute__((tls_model("initial-exec")))
#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define STORE(variable, value) __atomic_store_n(&(variable), value, __ATOMIC_RELEASE)
#define ADD(variable, amount) __atomic_add_fetch(&(variable), amount, __ATOMIC_RELAXED)

// runtime.c

// clang-format off
#define WRAPPED_FUNCTIONS(X) \
  X(sigaction) X(realloc) X(memalign) X(malloc_usable_size) X(malloc) X(free) X(calloc) \
  X(pthread_mutex_lock) X(pthread_mutex_unlock) X(pthread_join) X(pthread_cond_timedwait) \
  X(sem_wait) X(sem_trywait) X(sem_post)
// clang-format on

// The functions that ours stand in front of.
extern struct NextFunctions {
#define DECLARE(name) __typeof__(name)* name;
  WRAPPED_FUNCTIONS(DECLARE)
#undef DECLARE
} next;

// Fills in `next`. False in a call that dlsym itself makes, which must then do without.
bool find_next(void);
// Until then, every wrapper only passes its call on.
extern bool guard_is_on;

// What pthread_atfork calls. That one isn't in the shared libc.
int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void), void* library);

uint64_t number_in_variable(const char* name);
static inline uint64_t mix(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29);
}
// Zeroed memory that costs nothing until it is touched, or null.
void* reserve(size_t bytes);

typedef struct {
  int id;
  pthread_t handle;
  const void* python_state;
} KnownThread;

KnownThread* this_thread(void);
// The latest thread of which this is the handle or the Python state, or null.
const KnownThread* thread_known_by(uintptr_t word);
const KnownThread* thread_with_id(int id);
// How many of the threads that have run Python still exist.
int count_python_threads(void);
// The id that a thread has now: a fork gives the thread that called it a new one.
int current_id_of(int thread);
bool thread_exists(int thread);

// unwind.c

typedef struct {
  uintptr_t pc, sp, fp, link;
} Frame;

typedef struct {
  const char* path;  // empty for the program itself
  uintptr_t base;
  const uint8_t* unwind_table;
} Module;

void start_unwinder(void);
bool find_module(uintptr_t address, Module* module);
// Replaces a frame with its caller's. `interrupted` says that its pc is not a return address.
bool step_out(Frame* frame, bool interrupted);
Frame interrupted_frame(const ucontext_t* context);

// python.c

typedef struct {
  int line;
  bool is_import;
  char text[];  // the function, a tab and the file
} PythonFrame;

void start_python(void);
// The calling thread's frames, innermost first. Needs no GIL, since only a thread itself changes its frames.
size_t python_frames(const PythonFrame** frames, size_t most);
bool has_python(void);
bool python_is_starting(void);
// The name of the type, if `address` is that of a Python object.
const char* python_type_of(const void* address);

// stacks.c

typedef struct {
  uint16_t native_count, python_count;
  bool is_import;
  uintptr_t frames[];  // return addresses, then pointers to PythonFrame
} Stack;

typedef struct {
  const Stack* stack;  // null once there is no room for more
  int thread;
} Trace;

void start_stacks(void);
// Where the calling thread is, or was when a signal interrupted it at `context`.
Trace trace_here(const ucontext_t* context);
// A hash of the innermost few frames.
uint64_t call_site_of(const Stack* stack);
// Values that are kept once, for the life of the process. `keep` copies one; it returns null if out of room.
const void* find_kept(uint64_t hash);
const void* keep(uint64_t hash, const void* value, size_t size);

// faults.c

void start_faults(void);
// Calls `read`, which may follow a bad pointer. False if it did.
bool read_safely(void (*read)(void*), void* argument);

// heap.c

void start_heap(void);
// Records an error if the fault is one that the heap explains.
void explain_fault(const siginfo_t* info, const ucontext_t* context);
// Calls `visit` with each small block in use, until it returns true.
bool find_small_block(bool (*visit)(const uintptr_t* words, size_t count, void* argument), void* argument);
// 0 if it isn't the start of a block in use.
size_t size_of_block(const void* address);

// pauses.c

void start_pauses(void);
// Call it just after a free of a block that another thread allocated.
void maybe_pause(const Stack* free);

// records.c: a record is a file of lines, each a key, a space and a value.

typedef struct {
  int file;
  size_t length;
  char buffer[512];
} RecordWriter;

bool start_records(void);
void begin_record(RecordWriter* writer);
void write_text(RecordWriter* writer, const char* key, const char* text);
void write_number(RecordWriter* writer, const char* key, uint64_t number);
void write_trace(RecordWriter* writer, const char* role, Trace trace);
// The record then replaces the calling thread's earlier one of that kind.
void end_record(RecordWriter* writer, const char* kind);
void remove_record(const char* kind);
