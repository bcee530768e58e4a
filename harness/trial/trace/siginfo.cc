#include "trial/trace/siginfo.h"

#include <map>
#include <utility>

namespace crashbisect {
namespace {

std::string signal_code_name(int signal, int code) {
  constexpr int any = 0;
#define NAMED(signal, code) \
  { {signal, code}, #code }
  static const std::map<std::pair<int, int>, const char*> names{
      NAMED(any, SI_USER),          NAMED(any, SI_KERNEL),        NAMED(any, SI_TKILL),
      NAMED(any, SI_QUEUE),         NAMED(any, SI_TIMER),         NAMED(SIGSEGV, SEGV_MAPERR),
      NAMED(SIGSEGV, SEGV_ACCERR),  NAMED(SIGSEGV, SEGV_BNDERR),  NAMED(SIGSEGV, SEGV_PKUERR),
      NAMED(SIGBUS, BUS_ADRALN),    NAMED(SIGBUS, BUS_ADRERR),    NAMED(SIGBUS, BUS_OBJERR),
      NAMED(SIGBUS, BUS_MCEERR_AR), NAMED(SIGBUS, BUS_MCEERR_AO), NAMED(SIGILL, ILL_ILLOPC),
      NAMED(SIGILL, ILL_ILLOPN),    NAMED(SIGILL, ILL_ILLADR),    NAMED(SIGILL, ILL_ILLTRP),
      NAMED(SIGILL, ILL_PRVOPC),    NAMED(SIGILL, ILL_PRVREG),    NAMED(SIGFPE, FPE_INTDIV),
      NAMED(SIGFPE, FPE_INTOVF),    NAMED(SIGFPE, FPE_FLTDIV),    NAMED(SIGFPE, FPE_FLTOVF),
      NAMED(SIGFPE, FPE_FLTUND),    NAMED(SIGFPE, FPE_FLTRES),    NAMED(SIGFPE, FPE_FLTINV),
      NAMED(SIGTRAP, TRAP_BRKPT),   NAMED(SIGTRAP, TRAP_TRACE)};
#undef NAMED
  for (const int owner : {signal, any}) {
    if (const auto found = names.find({owner, code}); found != names.end()) return found->second;
  }
  return std::to_string(code);
}

std::string sender_of(const siginfo_t& info, const TaskStatus& receiver) {
  if (info.si_code > 0 || info.si_code == SI_TIMER) return "kernel";
  if (info.si_pid == receiver.process) return "self";
  return info.si_pid == receiver.parent ? "parent" : "another process";
}

}  // namespace

bool is_crash_signal(int signal) {
  return signal == SIGSEGV || signal == SIGABRT || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
         signal == SIGTRAP || signal == SIGSYS;
}

Fault describe_signal(const siginfo_t& info, const TaskStatus& receiver) {
  Fault fault{.signal = info.si_signo,
              .code = signal_code_name(info.si_signo, info.si_code),
              .sender = sender_of(info, receiver),
              .process = receiver.name};
  // A general protection fault (SI_KERNEL) comes without its address.
  if (info.si_code > 0 && info.si_code != SI_KERNEL)
    fault.address = reinterpret_cast<std::uintptr_t>(info.si_addr);
  return fault;
}

}  // namespace crashbisect
