// A library for Python's ctypes, with which a test misuses the heap and mutexes.
#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t mutexes[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static volatile char* block;
static volatile long sink;

void make_block(long size) { block = calloc(size, 1); }
void free_block(void) { free((void*)block); }
void free_block_again(void) { free((void*)block); }
void write_at(long index) { block[index] = 1; }
void read_at(long index) { sink = block[index]; }
void follow_pointer(void) { sink = **(long**)block; }
void free_pointer(void) { free(*(void**)block); }
void follow_null(void) { sink = *(volatile long*)sink; }

// The last of so many from one call site is all but sure to come from libc.
void make_common_block(long size) {
  for (int i = 0; i < 300000; ++i) block = malloc(size);
}

void lock_mutex(long index) { pthread_mutex_lock(&mutexes[index]); }
