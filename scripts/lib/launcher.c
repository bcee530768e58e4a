// The wheel's bin/crashbisect. Linked statically, it starts the real program with the loader and libraries
// that lie in ../lib/crashbisect, so the machine's own glibc may be of any age. It sets no variable, so
// workloads never see those libraries.
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char** argv) {
  static char self[PATH_MAX], libraries[PATH_MAX + 32], loader[PATH_MAX + 64], program[PATH_MAX + 64];
  char** command = calloc((size_t)argc + 7, sizeof(char*));
  if (!command || readlink("/proc/self/exe", self, sizeof self - 1) < 0) {
    perror("crashbisect: cannot read /proc/self/exe");
    return 125;
  }
  snprintf(libraries, sizeof libraries, "%.*s/../lib/crashbisect", (int)(strrchr(self, '/') - self), self);
  // ps shows the loader's file name, so the loader has ours.
  snprintf(loader, sizeof loader, "%s/crashbisect", libraries);
  snprintf(program, sizeof program, "%s/program", libraries);

  // The program starts its workers through the path that it gets as argv[0].
  char* const start[] = {loader, "--library-path", libraries, "--argv0", self, program};
  const size_t words = sizeof start / sizeof *start;
  memcpy(command, start, sizeof start);
  for (int nth = 1; nth < argc; ++nth) command[words + (size_t)nth - 1] = argv[nth];
  execv(loader, command);
  fprintf(stderr, "crashbisect: cannot start %s: %m; install the wheel again\n", loader);
  return 125;
}
