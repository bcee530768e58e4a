// Tells the worker which host names the job looks up, and what they stand for. The worker itself sees only
// addresses, which mean little to a user, and an isolated trial's lookups fail before there is one.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "protocol.h"

static void report_name(const char* name, const struct addrinfo* found) {
  struct HostReport report;
  memset(&report, 0, sizeof(report));
  memcpy(report.name, name, strnlen(name, sizeof(report.name) - 1));
  if (found != NULL && found->ai_addrlen <= sizeof(report.address))
    memcpy(&report.address, found->ai_addr, found->ai_addrlen);
  const int saved_errno = errno;
  syscall(SYS_connect, host_report_descriptor, &report, sizeof(report));
  errno = saved_errno;
}

__attribute__((visibility("default"))) int getaddrinfo(const char* name, const char* service,
                                                       const struct addrinfo* hints,
                                                       struct addrinfo** results) {
  __typeof__(getaddrinfo)* next = dlsym(RTLD_NEXT, "getaddrinfo");
  if (name != NULL) report_name(name, NULL);
  const int error = next(name, service, hints, results);
  for (const struct addrinfo* found = error == 0 && name != NULL ? *results : NULL; found != NULL;
       found = found->ai_next)
    report_name(name, found);
  return error;
}
