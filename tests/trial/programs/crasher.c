// Crashes, hangs and recovers on purpose: `trial_crasher SCENARIO [ARGUMENTS]`.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static char** arguments;
static sigjmp_buf recovery;
static pthread_barrier_t both;
static volatile sig_atomic_t in_handler;

static void handle(int number, void (*handler)(int), int flags) {
  struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
  sigaction(number, &action, NULL);
}

static pthread_t start_thread(void* (*body)(void*), void* argument) {
  pthread_t thread;
  pthread_create(&thread, NULL, body, argument);
  return thread;
}

static void wait_forever(void) {
  for (;;) pause();
}

// Its symbol is that of the C++ function engine::Tensor::write(long).
void write_at(long address) __asm__("_ZN6engine6Tensor5writeEl");
void write_at(long address) { *(volatile int*)address = 1; }

static void wild_write(void) { write_at(0x18); }

static void* faulting_body(void* unused) {
  prctl(PR_SET_NAME, "saver");
  pthread_barrier_wait(&both);
  wild_write();
  return unused;
}

static void* bystander_body(void* unused) {
  pthread_barrier_wait(&both);
  wait_forever();
  return unused;
}

static void native_thread(void) {
  pthread_barrier_init(&both, NULL, 3);
  start_thread(bystander_body, NULL);
  start_thread(faulting_body, NULL);
  bystander_body(NULL);
}

static void* orphan_body(void* main_thread) {
  pthread_join((pthread_t)main_thread, NULL);
  wild_write();
  return NULL;
}

static void after_main_thread(void) {
  start_thread(orphan_body, (void*)pthread_self());
  pthread_exit(NULL);
}

static void forked_child(void) {
  if (fork() == 0) wild_write();
  wait(NULL);
}

static void signal_child(int number) {
  const pid_t child = fork();
  if (child == 0) wait_forever();
  kill(child, number);
  wait(NULL);
}

static void terminated_child(void) { signal_child(SIGTERM); }
static void aborted_child(void) { signal_child(SIGABRT); }

static int recurse(int depth) {
  volatile char frame[200] = {1};
  return depth < 0 ? 0 : recurse(depth + 1) + frame[0];
}

static void overflow(void) { recurse(0); }

static void call_at(long address) { ((void (*)(void))address)(); }
static void call_null(void) { call_at(0); }

// As absl's handler does: the signal is blocked here, so it arrives once the handler has returned.
static void report_and_raise(int number) {
  fputs("*** signal received ***\n", stderr);
  signal(number, SIG_DFL);
  raise(number);
}

static void abort_from_handler(int number) {
  (void)number;
  abort();
}

static void exit_from_handler(int number) { _exit(number); }
static void recover(int number) { siglongjmp(recovery, number); }

static void failed_check(void) { abort(); }

static void absl_abort(void) {
  handle(SIGABRT, report_and_raise, 0);
  failed_check();
}

// arguments: what the handler does, and the fault.
static void handled_fatally(void) {
  const char* how = arguments[0];
  void (*handler)(int) = report_and_raise;
  if (strcmp(how, "abort") == 0) handler = abort_from_handler;
  if (strcmp(how, "exit") == 0) handler = exit_from_handler;
  handle(SIGSEGV, handler, strcmp(how, "raise-at-once") == 0 ? SA_NODEFER : 0);
  if (strcmp(arguments[1], "null") == 0) call_null();
  if (strcmp(arguments[1], "dangling") == 0) call_at(0x4000);
  if (strcmp(arguments[1], "overflow") == 0) overflow();
  wild_write();
}

static void reset_and_linger(int number) {
  signal(number, SIG_DFL);
  wait_forever();
}

static void all_threads_fall(void) {
  handle(SIGSEGV, reset_and_linger, 0);
  pthread_barrier_init(&both, NULL, 9);
  for (int i = 0; i < 8; ++i) start_thread(faulting_body, NULL);
  pthread_barrier_wait(&both);
  // In case every fault reached the handler before it was reset.
  for (;; usleep(1000)) {
    struct sigaction now;
    sigaction(SIGSEGV, NULL, &now);
    if (now.sa_handler == SIG_DFL) wild_write();
  }
}

static void routine_faults(void) {
  handle(SIGSEGV, recover, 0);
  for (volatile int left = atoi(arguments[0]); left > 0; --left) {
    if (sigsetjmp(recovery, 1) == 0) write_at(0x40);
  }
}

static void routine_then_exit(void) {
  routine_faults();
  exit(3);
}

static void routine_then_abort(void) {
  routine_faults();
  failed_check();
}

static void routine_then_fault(void) {
  routine_faults();
  handle(SIGSEGV, report_and_raise, SA_NODEFER);
  wild_write();
}

static void linger_in_handler(int number) {
  in_handler = number;
  wait_forever();
}

static void* lingering_body(void* unused) {
  wild_write();
  return unused;
}

static void exit_beside_handler(void) {
  handle(SIGSEGV, linger_in_handler, SA_RESETHAND);
  start_thread(lingering_body, NULL);
  while (!in_handler) usleep(1000);
}

static void second_thread_falls(void) {
  exit_beside_handler();
  write_at(0x40);
}

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};

static void* take_both_locks(void* reversed) {
  pthread_mutex_lock(&locks[reversed != NULL]);
  if (pthread_barrier_wait(&both) != 0) fputs("ready\n", stderr);
  pthread_mutex_lock(&locks[reversed == NULL]);
  return NULL;
}

static void deadlock(void) {
  if (fork() == 0) wait_forever();
  pthread_barrier_init(&both, NULL, 2);
  start_thread(take_both_locks, locks);
  take_both_locks(NULL);
}

// Leaves that many daemons, each in a session of its own, deaf to SIGTERM and holding our streams open.
static void daemons(void) {
  signal(SIGTERM, SIG_IGN);
  for (int left = atoi(arguments[0]); left > 0; --left) {
    const pid_t daemon = fork();
    if (daemon == 0) {
      setsid();
      wait_forever();
    }
    dprintf(STDOUT_FILENO, "%d\n", daemon);
  }
}

// Runs the arguments as a program that may not use ptrace, as in some containers.
static void deny_ptrace(void) {
  struct sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                 BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 1),
                                 BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                                 BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const struct sock_fprog program = {.len = sizeof(filter) / sizeof(*filter), .filter = filter};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0) {
    execv(arguments[0], arguments);
  }
  exit(127);
}

#define SCENARIO(name) \
  { #name, name }
static const struct {
  const char* name;
  void (*run)(void);
} scenarios[] = {SCENARIO(wild_write),
                 SCENARIO(native_thread),
                 SCENARIO(after_main_thread),
                 SCENARIO(forked_child),
                 SCENARIO(terminated_child),
                 SCENARIO(aborted_child),
                 SCENARIO(overflow),
                 SCENARIO(call_null),
                 SCENARIO(absl_abort),
                 SCENARIO(handled_fatally),
                 SCENARIO(routine_faults),
                 SCENARIO(routine_then_exit),
                 SCENARIO(routine_then_abort),
                 SCENARIO(routine_then_fault),
                 SCENARIO(exit_beside_handler),
                 SCENARIO(second_thread_falls),
                 SCENARIO(all_threads_fall),
                 SCENARIO(deadlock),
                 SCENARIO(daemons),
                 SCENARIO(deny_ptrace)};

int main(int count, char** words) {
  arguments = words + 2;
  for (size_t i = 0; count > 1 && i < sizeof(scenarios) / sizeof(*scenarios); ++i) {
    if (strcmp(words[1], scenarios[i].name) != 0) continue;
    scenarios[i].run();
    return 0;
  }
  return 127;
}
