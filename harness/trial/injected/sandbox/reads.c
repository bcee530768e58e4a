// Makes reading fast in a private view. There, every system call that names a file waits for the worker to
// decide where it leads. If no name in the path has been changed by the trial, this library marks the call,
// so that it goes straight to the real file. A program that doesn't load it sees the same files.
//
// It takes no lock and allocates nothing, so it is safe across fork and under any allocator.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "library.h"
#include "protocol.h"

static const volatile unsigned char* changed_names;

__attribute__((constructor)) static void map_changed_names(void) {
  const char* path = getenv(CHANGED_NAMES_VARIABLE);
  if (path == NULL) return;
  const int saved_errno = errno;
  const int file = (int)syscall(SYS_openat, marked_descriptor(AT_FDCWD), path, O_RDONLY | O_CLOEXEC);
  if (file >= 0) {
    const void* table = mmap(NULL, changed_names_size, PROT_READ, MAP_SHARED, file, 0);
    if (table != MAP_FAILED) changed_names = table;
    close(file);
  }
  errno = saved_errno;
}

// The flags of the path's last name, if the path leads to the same file in the view as outside; else null.
// The last part may still be a symbolic link that leads elsewhere.
static const volatile unsigned char* flags_if_unchanged(const char* path) {
  if (changed_names == NULL || path == NULL || changed_names[changed_everything_slot] != 0) return NULL;
  for (const char* name = path;;) {
    const char* end = name;
    while (*end != '\0' && *end != '/') ++end;
    const int is_dot = end - name == 1 && name[0] == '.';
    if (end - name == 2 && name[0] == '.' && name[1] == '.') return NULL;
    const volatile unsigned char* flags = &changed_names[changed_name_slot(name, end)];
    if (*end == '\0') return *flags == 0 && end != name && !is_dot ? flags : NULL;
    if ((*flags & changed_anywhere) != 0) return NULL;
    name = end + 1;
  }
}

int open_file(int folder, const char* path, int flags, mode_t mode,
              const volatile unsigned char** name_flags) {
  const int only_reads = (flags & (O_ACCMODE | O_CREAT | O_TRUNC | O_PATH)) == 0;
  const volatile unsigned char* unchanged = only_reads ? flags_if_unchanged(path) : NULL;
  if (unchanged != NULL) {
    const int saved_errno = errno;
    const int file = (int)syscall(SYS_openat, marked_descriptor(folder), path, flags | O_NOFOLLOW);
    if (file >= 0 && name_flags != NULL) *name_flags = unchanged;
    // A symbolic link gives one of these two errors.
    if (file >= 0 || (errno != ELOOP && errno != ENOTDIR)) return file;
    errno = saved_errno;
  }
  return (int)syscall(SYS_openat, (long)folder, path, flags, mode);
}

static int takes_mode(int flags) { return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE; }

static int our_openat(int folder, const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return open_file(folder, path, flags, mode, NULL);
}
EXPORTED_AS(openat, our_openat);
EXPORTED_AS(openat64, our_openat);

static int our_open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return open_file(AT_FDCWD, path, flags, mode, NULL);
}
EXPORTED_AS(open, our_open);
EXPORTED_AS(open64, our_open);

// The worker can hand an untraced job a folder that the job has made, but can't move it there.
static int our_chdir(const char* path) {
  const int folder = open_file(AT_FDCWD, path, O_PATH | O_DIRECTORY | O_CLOEXEC, 0, NULL);
  if (folder < 0) return (int)syscall(SYS_chdir, path);
  const int result = fchdir(folder);
  close(folder);
  return result;
}
EXPORTED_AS(chdir, our_chdir);

static FILE* our_fopen(const char* path, const char* mode) {
  if (mode[0] != 'r' || mode[1 + strspn(mode + 1, "be")] != '\0') {
    FILE* (*next)(const char*, const char*) = dlsym(RTLD_NEXT, "fopen");
    return next(path, mode);
  }
  const int file = open_file(AT_FDCWD, path, strchr(mode, 'e') != NULL ? O_CLOEXEC : O_RDONLY, 0, NULL);
  FILE* stream = file < 0 ? NULL : fdopen(file, mode);
  if (file >= 0 && stream == NULL) close(file);
  return stream;
}
EXPORTED_AS(fopen, our_fopen);
EXPORTED_AS(fopen64, our_fopen);

static int our_fstatat(int folder, const char* path, struct stat* status, int flags) {
  if (flags_if_unchanged(path) != NULL) {
    const int result =
        (int)syscall(SYS_newfstatat, marked_descriptor(folder), path, status, flags | AT_SYMLINK_NOFOLLOW);
    if (result != 0 || !S_ISLNK(status->st_mode) || (flags & AT_SYMLINK_NOFOLLOW) != 0) return result;
  }
  return (int)syscall(SYS_newfstatat, (long)folder, path, status, flags);
}
EXPORTED_AS(fstatat, our_fstatat);
EXPORTED_AS(fstatat64, our_fstatat);

static int our_stat(const char* path, struct stat* status) {
  const int result = our_fstatat(AT_FDCWD, path, status, 0);
  if (result == 0 && S_ISREG(status->st_mode)) note_if_module(path);
  return result;
}
EXPORTED_AS(stat, our_stat);
EXPORTED_AS(stat64, our_stat);

static int our_lstat(const char* path, struct stat* status) {
  return our_fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
EXPORTED_AS(lstat, our_lstat);
EXPORTED_AS(lstat64, our_lstat);

// Programs that were built for glibc before 2.33, as most wheels are, call these two instead.
static int our_xstat(int version, const char* path, struct stat* status) {
  (void)version;
  return our_stat(path, status);
}
EXPORTED_AS(__xstat, our_xstat);
EXPORTED_AS(__xstat64, our_xstat);

static int our_lxstat(int version, const char* path, struct stat* status) {
  (void)version;
  return our_lstat(path, status);
}
EXPORTED_AS(__lxstat, our_lxstat);
EXPORTED_AS(__lxstat64, our_lxstat);
