// Makes races more frequent by putting threads to sleep at random, just after they call free, malloc,
// pthread_mutex_lock or pthread_mutex_unlock. It changes only timing, so a correct program stays correct.
//
//   cc -O2 -shared -fPIC -o delays.so delays.c -ldl
//   CRASHBISECT_DELAYS='free=20 longest=1000' LD_PRELOAD=$PWD/delays.so COMMAND
//
// CRASHBISECT_DELAYS has any of these:
//   free=N malloc=N lock=N unlock=N  sleep after one such call in N
//   backoff=1                        add to N the number of earlier calls from the same place in the code
//   start=1                          sleep at the first of those calls in each new thread
//   longest=N                        a sleep lasts up to N microseconds
//   main=1                           delay the main thread too, once there is another
// CRASHBISECT_DELAY_SEED seeds the random choices.
//
// It takes no lock and allocates nothing, so it is safe across fork and under any allocator.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
// Any other kind of thread-local variable may be allocated with malloc.
#define PER_THREAD static __thread __attribute__((tls_model("initial-exec")))
#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_RELAXED)

static struct {
  uint32_t free, malloc, lock, unlock, backoff, start, longest, main;
  uint64_t seed;
} settings;

static struct {
  void* (*malloc)(size_t);
  void (*free)(void*);
  int (*lock)(pthread_mutex_t*);
  int (*unlock)(pthread_mutex_t*);
} next;

static int next_is_known, is_started, timed_process;
static uint64_t other_threads;
static int64_t started_at, last_woken_at, time_delayed;  // nanoseconds

enum { caller_bits = 14 };
static uint32_t calls_from[1 << caller_bits];  // by a hash of the return address

PER_THREAD int is_looking_up, is_main_thread;
PER_THREAD uint64_t random_state;  // 0 until the thread's first call

// False in a call that dlsym itself makes. Those can do without memory, and come before any other thread.
static int find_next(void) {
  if (__atomic_load_n(&next_is_known, __ATOMIC_ACQUIRE)) return 1;
  if (is_looking_up) return 0;
  is_looking_up = 1;
  next.malloc = (void* (*)(size_t))dlsym(RTLD_NEXT, "malloc");
  next.free = (void (*)(void*))dlsym(RTLD_NEXT, "free");
  next.lock = (int (*)(pthread_mutex_t*))dlsym(RTLD_NEXT, "pthread_mutex_lock");
  next.unlock = (int (*)(pthread_mutex_t*))dlsym(RTLD_NEXT, "pthread_mutex_unlock");
  is_looking_up = 0;
  __atomic_store_n(&next_is_known, 1, __ATOMIC_RELEASE);
  return 1;
}

// SplitMix64.
static uint64_t next_random(void) {
  uint64_t bits = random_state += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

// Beyond a first 0.3 s, some thread is delayed for at most two thirds of the time. So a process takes at most
// about three times as long, however often it allocates, and isn't mistaken for a hung one.
static void sleep_if_affordable(void) {
  const int64_t before = now();
  if (LOAD(time_delayed) > 300000000 + (before - LOAD(started_at)) / 3 * 2) return;
  // A forked child doesn't inherit the time that its parent had left to sleep.
  const int process = getpid();
  if (__atomic_exchange_n(&timed_process, process, __ATOMIC_RELAXED) != process) {
    __atomic_store_n(&started_at, before, __ATOMIC_RELAXED);
    __atomic_store_n(&time_delayed, 0, __ATOMIC_RELAXED);
  }
  const int64_t length = (int64_t)(next_random() % ((uint64_t)settings.longest * 1000 + 1));
  const struct timespec time = {length / 1000000000, length % 1000000000};
  // Unlike nanosleep(), this isn't a point where the thread can be cancelled.
  syscall(SYS_nanosleep, &time, NULL);
  const int64_t after = now();
  const int64_t counted_until = __atomic_exchange_n(&last_woken_at, after, __ATOMIC_RELAXED);
  __atomic_add_fetch(&time_delayed, after - (counted_until > before ? counted_until : before),
                     __ATOMIC_RELAXED);
}

// Counts a call from this place in the code, and returns how many came before it. With backoff=1, a place
// that calls often then sleeps seldom, so that busy loops don't get nearly all the sleeps.
static uint32_t earlier_calls(const void* caller) {
  const uint64_t slot = (uintptr_t)caller * UINT64_C(0x9e3779b97f4a7c15) >> (64 - caller_bits);
  return __atomic_fetch_add(&calls_from[slot], 1, __ATOMIC_RELAXED);
}

static void maybe_delay(uint32_t one_in, const void* caller) {
  if (!__atomic_load_n(&is_started, __ATOMIC_ACQUIRE)) return;
  if (is_main_thread && !(settings.main && LOAD(other_threads) > 0)) return;
  if (random_state == 0) {
    random_state = (settings.seed << 24) + __atomic_add_fetch(&other_threads, 1, __ATOMIC_RELAXED);
    if (settings.start) one_in = 1;
  }
  if (settings.backoff && one_in != 0) one_in += earlier_calls(caller);
  if (one_in == 0 || (uint32_t)next_random() % one_in != 0) return;
  const int callers_errno = errno;
  sleep_if_affordable();
  errno = callers_errno;
}

// Not strtoul, which newer versions of glibc rename to a function that older ones lack.
static uint32_t number_at(const char* text) {
  uint32_t number = 0;
  for (; text != NULL && *text >= '0' && *text <= '9'; ++text) number = number * 10 + (uint32_t)(*text - '0');
  return number;
}

static uint32_t setting(const char* text, const char* name) {
  for (const char* at = text; (at = strstr(at, name)) != NULL; ++at) {
    if (at == text || at[-1] == ' ') return number_at(at + strlen(name));
  }
  return 0;
}

__attribute__((constructor)) static void start(void) {
  find_next();
  const char* text = getenv("CRASHBISECT_DELAYS");
  if (text == NULL) return;
  settings.free = setting(text, "free=");
  settings.malloc = setting(text, "malloc=");
  settings.lock = setting(text, "lock=");
  settings.unlock = setting(text, "unlock=");
  settings.backoff = setting(text, "backoff=");
  settings.start = setting(text, "start=");
  settings.longest = setting(text, "longest=");
  settings.main = setting(text, "main=");
  settings.seed = (uint64_t)number_at(getenv("CRASHBISECT_DELAY_SEED")) + 1;
  is_main_thread = 1;
  random_state = settings.seed << 24;
  started_at = now();
  timed_process = getpid();
  __atomic_store_n(&is_started, 1, __ATOMIC_RELEASE);
}

EXPORTED void* malloc(size_t size) {
  if (!find_next()) return NULL;
  void* block = next.malloc(size);
  maybe_delay(settings.malloc, __builtin_return_address(0));
  return block;
}

EXPORTED void free(void* block) {
  if (block == NULL || !find_next()) return;
  next.free(block);
  maybe_delay(settings.free, __builtin_return_address(0));
}

EXPORTED int pthread_mutex_lock(pthread_mutex_t* mutex) {
  if (!find_next()) return 0;
  const int error = next.lock(mutex);
  maybe_delay(settings.lock, __builtin_return_address(0));
  return error;
}

EXPORTED int pthread_mutex_unlock(pthread_mutex_t* mutex) {
  if (!find_next()) return 0;
  const int error = next.unlock(mutex);
  maybe_delay(settings.unlock, __builtin_return_address(0));
  return error;
}
