// The guard slows a job down, which spreads its threads out and makes races rarer. To make up for that, a
// thread sleeps after it frees a block that another thread allocated, since a third may be about to use it.
// Call sites that run seldom get most of these pauses.
#include <sys/syscall.h>
#include <unistd.h>

#include "guard.h"

enum {
  counted_sites = 1 << 14,
  pauses_per_site = 32,  // then fewer and fewer
  longest_pause_ns = 4000000,
};

static uint32_t frees_at[counted_sites];
static uint64_t seed;
static int64_t started_at, time_paused;

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

void start_pauses(void) {
  seed = number_in_variable("CRASHBISECT_GUARD_SEED");
  started_at = now();
}

void maybe_pause(const Stack* free) {
  // A thread that runs Python may hold the GIL, and its pause would only stop the others too.
  if (free == NULL || free->python_count > 0 || free->is_import) return;
  const uint64_t site = call_site_of(free);
  const uint32_t count = ADD(frees_at[site % counted_sites], 1);
  const uint64_t chance = mix(mix(seed, site), count);
  if (count == 0 || chance % count >= pauses_per_site) return;
  // All pauses together last no longer than the process has run, and a second.
  if (LOAD(time_paused) > 1000000000 + now() - started_at) return;
  const long length = (long)((chance >> 32) % longest_pause_ns);
  ADD(time_paused, length);
  syscall(SYS_nanosleep, &(struct timespec){0, length}, NULL);
}
