// Makes listing fast in a private view. The C library's own calls can't be marked, so a folder whose name the
// trial hasn't changed is read here. Once that name changes, the C library goes on from the same position.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "library.h"
#include "protocol.h"

struct Listing {
  DIR* folder;
  const volatile unsigned char* name_flags;
  long position;  // of the next entry, as telldir gives it
  long next;      // these two are offsets into `records`
  long end;
  _Alignas(struct dirent64) char records[32768];
};

// By descriptor. A folder with a higher one is listed through the worker.
enum { most_listings = 1024 };
static struct Listing* listings[most_listings];

#define NEXT(name)                      \
  static __typeof__(name)* next_##name; \
  if (next_##name == NULL) next_##name = dlsym(RTLD_NEXT, #name)

static struct Listing* listing_of(DIR* folder) {
  const int file = dirfd(folder);
  struct Listing* listing = file >= 0 && file < most_listings ? listings[file] : NULL;
  return listing != NULL && listing->folder == folder ? listing : NULL;
}

static void end_listing(DIR* folder) {
  struct Listing* listing = folder != NULL ? listing_of(folder) : NULL;
  if (listing == NULL) return;
  listings[dirfd(folder)] = NULL;
  free(listing);
}

static DIR* our_opendir(const char* path) {
  const volatile unsigned char* name_flags = NULL;
  const int file = open_file(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_NONBLOCK | O_CLOEXEC, 0, &name_flags);
  DIR* folder = file < 0 ? NULL : fdopendir(file);
  if (file >= 0 && folder == NULL) close(file);
  if (folder == NULL || file >= most_listings) return folder;
  struct Listing* listing = listings[file] = name_flags != NULL ? malloc(sizeof(*listing)) : NULL;
  if (listing == NULL) return folder;
  listing->folder = folder;
  listing->name_flags = name_flags;
  listing->position = listing->next = listing->end = 0;
  return folder;
}
EXPORTED_AS(opendir, our_opendir);

static struct dirent64* our_readdir(DIR* folder) {
  struct Listing* listing = listing_of(folder);
  if (listing != NULL && listing->next == listing->end && *listing->name_flags == 0) {
    const int saved_errno = errno;
    const long size =
        syscall(SYS_getdents64, marked_descriptor(dirfd(folder)), listing->records, sizeof(listing->records));
    // As for the C library, a folder that was removed has simply ended.
    if (size < 0 && errno == ENOENT) errno = saved_errno;
    if (size <= 0) return NULL;
    listing->next = 0;
    listing->end = size;
  }
  if (listing == NULL || listing->next == listing->end) {
    NEXT(readdir64);
    end_listing(folder);
    return next_readdir64(folder);
  }
  struct dirent64* entry = (struct dirent64*)&listing->records[listing->next];
  listing->next += entry->d_reclen;
  listing->position = entry->d_off;
  return entry;
}
EXPORTED_AS(readdir, our_readdir);
EXPORTED_AS(readdir64, our_readdir);

static long our_telldir(DIR* folder) {
  NEXT(telldir);
  const struct Listing* listing = listing_of(folder);
  return listing != NULL && listing->end > 0 ? listing->position : next_telldir(folder);
}
EXPORTED_AS(telldir, our_telldir);

static void our_seekdir(DIR* folder, long position) {
  NEXT(seekdir);
  end_listing(folder);
  next_seekdir(folder, position);
}
EXPORTED_AS(seekdir, our_seekdir);

static void our_rewinddir(DIR* folder) { our_seekdir(folder, 0); }
EXPORTED_AS(rewinddir, our_rewinddir);

static int our_closedir(DIR* folder) {
  NEXT(closedir);
  end_listing(folder);
  return next_closedir(folder);
}
EXPORTED_AS(closedir, our_closedir);
