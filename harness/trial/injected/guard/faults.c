// Sees each SIGSEGV and SIGBUS before the job's own handler does, and then passes it on.
#include <errno.h>

#include "guard.h"

static struct sigaction segv_action, bus_action;  // as the job believes them to be
static PER_THREAD void** volatile recovery;

static struct sigaction* jobs_action(int number) {
  return number == SIGSEGV ? &segv_action : number == SIGBUS ? &bus_action : NULL;
}

__attribute__((noinline)) bool read_safely(void (*read)(void*), void* argument) {
  void* place[5];
  void** const outer = recovery;
  if (__builtin_setjmp(place) != 0) {
    recovery = outer;
    return false;
  }
  recovery = place;
  read(argument);
  recovery = outer;
  return true;
}

static void on_fault(int number, siginfo_t* info, void* argument) {
  const ucontext_t* context = argument;
  const bool was_sent = info->si_code <= 0;
  if (recovery != NULL && !was_sent) {
    sigprocmask(SIG_SETMASK, &context->uc_sigmask, NULL);
    __builtin_longjmp(recovery, 1);
  }
  if (!was_sent) {
    const int callers_errno = errno;
    // Taking a stack may fault too.
    sigset_t mask;
    sigprocmask(SIG_SETMASK, &context->uc_sigmask, &mask);
    explain_fault(info, context);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    errno = callers_errno;
  }
  const struct sigaction action = *jobs_action(number);
  if (action.sa_flags & SA_RESETHAND) jobs_action(number)->sa_handler = SIG_DFL;
  if (action.sa_handler == SIG_IGN && was_sent) return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    // A fault happens again on return.
    next.sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (was_sent) raise(number);
  } else if (action.sa_flags & SA_SIGINFO) {
    action.sa_sigaction(number, info, argument);
  } else {
    action.sa_handler(number);
  }
}

static int stand_in_for(int number, const struct sigaction* action) {
  struct sigaction ours = *action;
  ours.sa_sigaction = on_fault;
  ours.sa_flags = (action->sa_flags | SA_SIGINFO) & ~SA_RESETHAND;
  *jobs_action(number) = *action;
  return next.sigaction(number, &ours, NULL);
}

void start_faults(void) {
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action;
    if (jobs_action(number) != NULL && next.sigaction(number, NULL, &action) == 0)
      stand_in_for(number, &action);
  }
}

EXPORTED int sigaction(int number, const struct sigaction* action, struct sigaction* previous) {
  find_next();
  if (!LOAD(guard_is_on) || jobs_action(number) == NULL) return next.sigaction(number, action, previous);
  struct sigaction before;
  next.sigaction(number, NULL, &before);
  // signal() replaces our handler without coming here.
  if (before.sa_sigaction == on_fault) before = *jobs_action(number);
  const int result = action != NULL ? stand_in_for(number, action) : 0;
  if (previous != NULL) *previous = before;
  return result;
}
