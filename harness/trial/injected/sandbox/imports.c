// Lists what Python imports, if the worker asks for that. Python calls stat on each module's file first.
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "library.h"
#include "protocol.h"

static struct ImportList* imports;

__attribute__((constructor)) static void map_imports(void) {
  const char* path = getenv(IMPORT_LIST_VARIABLE);
  const int file = path != NULL ? open_file(AT_FDCWD, path, O_RDWR | O_CLOEXEC, 0, NULL) : -1;
  if (file < 0) return;
  void* list = mmap(NULL, sizeof(*imports), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (list != MAP_FAILED) imports = list;
  close(file);
}

void note_if_module(const char* path) {
  const char* ending = imports != NULL && path[0] == '/' ? strrchr(path, '.') : NULL;
  if (ending == NULL || (strcmp(ending, ".py") != 0 && strcmp(ending, ".so") != 0)) return;
  const char* installed = strstr(path, "-packages/");
  const size_t length =
      installed != NULL ? (size_t)(strchrnul(strchr(installed, '/') + 1, '/') - path) : strlen(path);
  char line[PATH_MAX + 2];
  line[0] = line[length + 1] = '\n';
  memcpy(line + 1, path, length);
  const size_t used = __atomic_load_n(&imports->used, __ATOMIC_RELAXED);
  if (used > sizeof(imports->lines) || memmem(imports->lines, used, line, length + 2) != NULL) return;
  const size_t start = __atomic_fetch_add(&imports->used, length + 2, __ATOMIC_RELAXED);
  if (start + length + 2 <= sizeof(imports->lines)) memcpy(imports->lines + start, line, length + 2);
}
