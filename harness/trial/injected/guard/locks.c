// Watches mutexes, Python's locks, the GIL and joins. A thread that has waited a while for one writes a
// record of where it is, and of who holds the lock and where that thread took it. It removes the record when
// its wait ends, so the records that a hung job leaves say who waits for whom.
#include <errno.h>
#include <string.h>

#include "guard.h"

// A lock may change hands while we wait, so the record is renewed, each time after twice as long.
enum { first_patience_ms = 250, longest_patience_ms = 4000, remembered_locks = 1 << 16 };

// Where a lock was last taken. Locks whose addresses collide replace each other.
static struct Taken {
  const void* lock;
  Trace trace;
} taken_locks[remembered_locks];

typedef struct {
  const void* lock;
  const char* name;
  int holder;                    // 0 if it isn't known
  const uintptr_t* owner_field;  // in a recursive Python lock, the handle of the thread that owns it
  bool is_examined, is_recorded, holder_may_be_elsewhere;
  int patience_ms;
} Wait;

static PER_THREAD struct {
  const pthread_mutex_t* mutex;  // the GIL's, while this thread waits for it
  unsigned long switches;
  int timeouts;
  Wait wait;
} gil;

static struct Taken* entry_for(const void* lock) {
  return &taken_locks[mix(0, (uintptr_t)lock) % remembered_locks];
}

static void note_taken(const void* lock) {
  const int callers_errno = errno;
  *entry_for(lock) = (struct Taken){lock, trace_here(NULL)};
  errno = callers_errno;
}

static Trace where_taken(const void* lock) {
  const struct Taken entry = *entry_for(lock);
  return entry.lock == lock ? (Trace){entry.trace.stack, current_id_of(entry.trace.thread)} : (Trace){0};
}

static void record_wait(Wait* wait) {
  const int callers_errno = errno;
  const int holder = current_id_of(wait->holder);
  const Trace taken = where_taken(wait->lock);
  RecordWriter writer;
  begin_record(&writer);
  write_text(&writer, "lock", wait->name);
  write_number(&writer, "python_threads", (uint64_t)count_python_threads());
  write_trace(&writer, "waits", trace_here(NULL));
  if (holder != 0) {
    const KnownThread* known = thread_with_id(holder);
    write_number(&writer, "holder_handle", known != NULL ? (uintptr_t)known->handle : 0);
    write_number(&writer, "holder_gone", !wait->holder_may_be_elsewhere && !thread_exists(holder));
    write_trace(&writer, "holds", taken.thread == holder ? taken : (Trace){NULL, holder});
  }
  end_record(&writer, "wait");
  wait->is_recorded = true;
  errno = callers_errno;
}

static void end_wait(void* argument) {
  Wait* wait = argument;
  const int callers_errno = errno;
  if (wait->is_recorded) remove_record("wait");
  wait->is_recorded = false;
  errno = callers_errno;
}

static struct timespec next_deadline(Wait* wait) {
  if (wait->patience_ms < longest_patience_ms)
    wait->patience_ms = wait->patience_ms == 0 ? first_patience_ms : 2 * wait->patience_ms;
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  const long nanoseconds = time.tv_nsec + wait->patience_ms * 1000000L;
  return (struct timespec){time.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

static int id_of(const KnownThread* thread) { return thread != NULL ? thread->id : 0; }

// Mutexes

EXPORTED int pthread_mutex_lock(pthread_mutex_t* mutex) {
  if (!find_next()) return 0;
  if (!LOAD(guard_is_on)) return next.pthread_mutex_lock(mutex);
  const int shared_between_processes = 128;
  Wait wait = {.lock = mutex, .name = "mutex"};
  int error = pthread_mutex_trylock(mutex);
  while (error == EBUSY || error == ETIMEDOUT) {
    wait.holder = mutex->__data.__owner;
    wait.holder_may_be_elsewhere = mutex->__data.__kind & shared_between_processes;
    if (error == ETIMEDOUT) record_wait(&wait);
    const struct timespec deadline = next_deadline(&wait);
    error = pthread_mutex_timedlock(mutex, &deadline);
  }
  end_wait(&wait);
  if (error == 0) note_taken(mutex);
  return error;
}

EXPORTED int pthread_mutex_unlock(pthread_mutex_t* mutex) {
  if (!find_next()) return 0;
  if (mutex == gil.mutex) {
    end_wait(&gil.wait);
    gil.mutex = NULL;
  }
  return next.pthread_mutex_unlock(mutex);
}

EXPORTED int pthread_join(pthread_t thread, void** result) {
  find_next();
  if (!LOAD(guard_is_on)) return next.pthread_join(thread, result);
  Wait wait = {.lock = (const void*)thread, .name = "join"};
  const struct timespec deadline = next_deadline(&wait);
  int error = pthread_timedjoin_np(thread, result, &deadline);
  if (error != ETIMEDOUT) return error;
  wait.holder = id_of(thread_known_by((uintptr_t)thread));
  record_wait(&wait);
  error = next.pthread_join(thread, result);
  end_wait(&wait);
  return error;
}

// The GIL. From Python 3.7 a thread waits for it on a condition variable in this structure, for a few
// milliseconds at a time, and unlocks the mutex once it has the GIL.

typedef struct {
  unsigned long interval;
  const void* last_holder;
  int locked;
  unsigned long switches;
  pthread_cond_t condition;
  pthread_mutex_t mutex;
} Gil;

static void examine_gil(void* argument) {
  const Gil* state = argument;
  if (state->locked != 1 || state->interval == 0 || state->interval > 10000000) return;
  if (gil.mutex != &state->mutex || gil.switches != state->switches) {
    end_wait(&gil.wait);
    gil.mutex = &state->mutex;
    gil.switches = state->switches;
    gil.timeouts = 0;
  }
  if (gil.wait.is_recorded || ++gil.timeouts * state->interval < first_patience_ms * 1000UL) return;
  gil.wait =
      (Wait){.lock = state, .name = "GIL", .holder = id_of(thread_known_by((uintptr_t)state->last_holder))};
  if (gil.wait.holder != 0) record_wait(&gil.wait);
}

EXPORTED int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                    const struct timespec* deadline) {
  find_next();
  const int error = next.pthread_cond_timedwait(condition, mutex, deadline);
  Gil* state = (Gil*)((char*)condition - offsetof(Gil, condition));
  if (error == ETIMEDOUT && LOAD(guard_is_on) && has_python() && mutex == &state->mutex)
    read_safely(examine_gil, state);
  return error;
}

// Python's locks. Each is a semaphore, or from 3.13 may be a byte that a thread waits for on a semaphore of
// its own. Other semaphores count things, and have no holder.

// `field` is the lock, or the pointer to it, in what may be a Python object that begins at `start` or later.
static bool examine_lock_object(const uintptr_t* start, const uintptr_t* field, bool has_next, Wait* wait) {
  const size_t header_words = 2;
  for (const uintptr_t* object = start; object + header_words <= field; ++object) {
    const char* type = python_type_of(object);
    if (type == NULL || strstr(type, "ock") == NULL) continue;
    wait->name = type;
    if (has_next && strstr(type, "RLock") != NULL) wait->owner_field = field + 1;
    return true;
  }
  return false;
}

static bool owns_semaphore(const uintptr_t* words, size_t count, void* argument) {
  Wait* wait = argument;
  for (size_t i = 0; i < count; ++i) {
    if (words[i] == (uintptr_t)wait->lock) return examine_lock_object(words, words + i, i + 1 < count, wait);
  }
  return false;
}

// In CPython's wait entry, the lock's address comes just before the semaphore.
static void examine_parked_wait(void* argument) {
  Wait* wait = argument;
  const uintptr_t* lock = ((const uintptr_t* const*)wait->lock)[-1];
  if (examine_lock_object(lock - 4, lock, true, wait)) wait->lock = lock;
}

static void record_semaphore_wait(Wait* wait, const sem_t* semaphore) {
  if (!wait->is_examined) {
    wait->is_examined = true;
    const uintptr_t nearby_on_stack = 4096;
    if ((uintptr_t)semaphore - (uintptr_t)wait < nearby_on_stack) {
      read_safely(examine_parked_wait, wait);
    } else if (size_of_block(semaphore) == sizeof(sem_t)) {
      wait->name = "Python lock";
      find_small_block(owns_semaphore, wait);
    }
  }
  if (wait->name == NULL) return;
  // The owner field comes first: a waiter may have taken the semaphore for the owner, as fastrlock does.
  wait->holder =
      wait->owner_field != NULL ? id_of(thread_known_by(*wait->owner_field)) : where_taken(wait->lock).thread;
  record_wait(wait);
}

EXPORTED int sem_wait(sem_t* semaphore) {
  find_next();
  if (!LOAD(guard_is_on) || !has_python()) return next.sem_wait(semaphore);
  const int callers_errno = errno;
  Wait wait = {.lock = semaphore};
  int result = 0;
  for (;;) {
    const struct timespec deadline = next_deadline(&wait);
    result = sem_timedwait(semaphore, &deadline);
    if (result == 0 || errno != ETIMEDOUT) break;
    record_semaphore_wait(&wait, semaphore);
  }
  end_wait(&wait);
  if (result != 0) return result;
  note_taken(semaphore);
  errno = callers_errno;
  return 0;
}

EXPORTED int sem_trywait(sem_t* semaphore) {
  find_next();
  const int result = next.sem_trywait(semaphore);
  if (result == 0 && LOAD(guard_is_on) && has_python()) note_taken(semaphore);
  return result;
}

EXPORTED int sem_post(sem_t* semaphore) {
  find_next();
  struct Taken* entry = entry_for(semaphore);
  if (entry->lock == semaphore) entry->lock = NULL;
  return next.sem_post(semaphore);
}
