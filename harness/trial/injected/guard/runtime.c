// Starts the guard, finds the functions that it wraps, and keeps the list of threads.
#include <dlfcn.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "guard.h"

enum { most_known_threads = 1 << 14 };

struct NextFunctions next;
bool guard_is_on;

static bool next_is_known;
static PER_THREAD bool is_looking_up;

static KnownThread known_threads[most_known_threads];  // the first, then a ring of the latest
static size_t threads_seen;
static PER_THREAD KnownThread* own_entry;
static PER_THREAD int own_id;
static int id_before_fork, id_after_fork;

bool find_next(void) {
  if (LOAD(next_is_known)) return true;
  if (is_looking_up) return false;
  is_looking_up = true;
#define LOOK_UP(name) next.name = (__typeof__(name)*)dlsym(RTLD_NEXT, #name);
  WRAPPED_FUNCTIONS(LOOK_UP)
#ifdef __x86_64__
  // An older dlsym gives the version of this function that goes with another layout of its argument.
  void* current = dlvsym(RTLD_NEXT, "pthread_cond_timedwait", "GLIBC_2.3.2");
  if (current != NULL) next.pthread_cond_timedwait = (__typeof__(pthread_cond_timedwait)*)current;
#endif
  is_looking_up = false;
  STORE(next_is_known, true);
  return true;
}

// Not strtoul, which newer versions of glibc rename to a function that older ones lack.
uint64_t number_in_variable(const char* name) {
  uint64_t number = 0;
  for (const char* at = getenv(name); at != NULL && *at >= '0' && *at <= '9'; ++at)
    number = number * 10 + (uint64_t)(*at - '0');
  return number;
}

void* reserve(size_t bytes) {
  void* memory =
      mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return memory == MAP_FAILED ? NULL : memory;
}

static KnownThread* entry_number(size_t number) {
  return &known_threads[number == 0 ? 0 : 1 + (number - 1) % (most_known_threads - 1)];
}

KnownThread* this_thread(void) {
  if (own_entry != NULL && own_entry->id == own_id) return own_entry;
  own_id = (int)syscall(SYS_gettid);
  own_entry = entry_number(ADD(threads_seen, 1) - 1);
  *own_entry = (KnownThread){.id = own_id, .handle = pthread_self()};
  return own_entry;
}

// 0 is the latest. Null past the oldest.
static const KnownThread* thread_of_age(size_t age) {
  const size_t seen = LOAD(threads_seen);
  if (age >= seen || age >= most_known_threads) return NULL;
  return entry_number(age == most_known_threads - 1 ? 0 : seen - 1 - age);
}

const KnownThread* thread_with_id(int id) {
  const KnownThread* thread = NULL;
  for (size_t age = 0; (thread = thread_of_age(age)) != NULL && thread->id != id; ++age) continue;
  return thread;
}

int count_python_threads(void) {
  int count = 0;
  const KnownThread* thread = NULL;
  for (size_t age = 0; (thread = thread_of_age(age)) != NULL; ++age)
    count += thread->python_state != NULL && thread_exists(thread->id);
  return count;
}

const KnownThread* thread_known_by(uintptr_t word) {
  const KnownThread* thread = NULL;
  for (size_t age = 0; word != 0 && (thread = thread_of_age(age)) != NULL; ++age) {
    if ((uintptr_t)thread->handle == word || (uintptr_t)thread->python_state == word) return thread;
  }
  return NULL;
}

int current_id_of(int thread) { return thread == id_before_fork ? id_after_fork : thread; }

bool thread_exists(int thread) { return syscall(SYS_tgkill, getpid(), thread, 0) == 0 || errno != ESRCH; }

static void after_fork_in_child(void) {
  id_before_fork = own_id;
  own_entry = NULL;
  id_after_fork = this_thread()->id;
}

__attribute__((constructor)) static void start(void) {
  find_next();
  // A sanitizer has its own allocator and its own reports.
  if (dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace") != NULL || !start_records()) return;
  start_unwinder();
  start_python();
  start_stacks();
  start_heap();
  start_pauses();
  start_faults();
  __register_atfork(NULL, NULL, after_fork_in_child, NULL);
  dlerror();  // the job mustn't find the error of a symbol that we looked for
  this_thread();
  STORE(guard_is_on, true);
}
