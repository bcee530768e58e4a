// Correct programs for the injected libraries to run in: allocating SCENARIO.
#define _GNU_SOURCE
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (puts(#condition), exit(1)))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char* shared_block;

static long times_asleep(void) {
  struct rusage usage;
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

static void* count_sleeps(void* name) {
  const long before = times_asleep();
  for (int i = 0; i < 600; ++i) free(malloc(32));
  printf("%s %s\n", (const char*)name, times_asleep() - before >= 5 ? "slept" : "ran");
  return NULL;
}

static void* use_every_function(void* unused) {
  for (size_t i = 1; i < 200; ++i) {
    char* zeros = calloc(i, 37);
    CHECK(zeros[i * 37 - 1] == 0);
    memset(zeros, 7, malloc_usable_size(zeros));
    char* grown = realloc(zeros, i * 3000);
    CHECK(grown[i * 37 - 1] == 7);
    void* aligned = NULL;
    CHECK(posix_memalign(&aligned, (size_t)8 << i % 12, i) == 0 && (uintptr_t)aligned % (8 << i % 12) == 0);
    free(aligned);
    free(aligned_alloc(64, 128));
    free(valloc(i));
    pthread_mutex_lock(&lock);
    errno = EDOM;
    free(shared_block);
    shared_block = grown;
    pthread_mutex_unlock(&lock);
    CHECK(errno == EDOM);
  }
  return unused;
}

static void fork_among_threads(char* program) {
  pthread_t threads[4];
  for (int i = 0; i < 4; ++i) pthread_create(&threads[i], NULL, use_every_function, NULL);
  for (int i = 0; i < 10; ++i) {
    if (fork() == 0) {
      for (int j = 0; j < 1000; ++j) free(malloc(100));
      execl(program, program, "nothing", NULL);
      _exit(1);
    }
    int status = 0;
    CHECK(wait(&status) > 0 && status == 0);
  }
  for (int i = 0; i < 4; ++i) pthread_join(threads[i], NULL);
}

static void* churn(void* unused) {
  for (int i = 0; i < 3000000; ++i) free(malloc(32));
  return unused;
}

#define FOUR_TIMES(statement) statement, statement, statement, statement

// Prints how often it slept in a busy loop, and then in code that runs once.
static void* churn_then_go_on(void* unused) {
  const long before = times_asleep();
  churn(unused);
  const long between = times_asleep();
  FOUR_TIMES(FOUR_TIMES(FOUR_TIMES(free(malloc(32)))));
  printf("%ld %ld", between - before, times_asleep() - between);
  return unused;
}

static void in_a_thread(void* (*work)(void*)) {
  pthread_t thread;
  pthread_create(&thread, NULL, work, "worker");
  pthread_join(thread, NULL);
}

// Frees 800 MB in all, and prints the most megabytes that it had in memory.
static void free_a_lot(void) {
  for (int i = 0; i < 8000; ++i) free(memset(malloc(100000), 1, 100000));
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("%ld", usage.ru_maxrss / 1024);
}

int main(int argc, char** argv) {
  const char* scenario = argc > 1 ? argv[1] : "";
  if (strcmp(scenario, "sleeps") == 0) {
    in_a_thread(count_sleeps);
    count_sleeps("main");
  }
  if (strcmp(scenario, "forks") == 0) fork_among_threads(argv[0]);
  if (strcmp(scenario, "churn") == 0) in_a_thread(churn);
  if (strcmp(scenario, "churn-first") == 0) in_a_thread(churn_then_go_on);
  if (strcmp(scenario, "gigabytes") == 0) free_a_lot();
  if (strcmp(scenario, "bad-free") == 0) free(argv[0] + 1);
  return 0;
}
