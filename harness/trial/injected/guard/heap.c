// The guarded heap. Every block has the stacks of its allocation and its free, and a freed block waits in a
// quarantine before its memory is used again.
//
// - Most blocks come from libc. A pattern after the end shows an overflow, and a pattern over a freed block
//   shows a write to it, though only later, and without the stack that wrote.
// - Large blocks, and a sample from each call site, end at a page that can't be written, and are protected
// when
//   they are freed. A bad write then faults at once.
// - The pattern over a freed block is an invalid address that holds the block's number. So when the job reads
// a
//   pointer from it and follows or frees that, we know which block it read. Other reads aren't errors to us,
//   since working libraries read a little past their buffers.
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "guard.h"

enum {
  most_blocks = 1 << 23,  // later ones go unwatched
  block_buckets = 1 << 20,
  call_sites = 1 << 16,
  least_alignment = 16,
  margin = 16,  // bytes of pattern after a block
  margin_byte = 0xab,
  large = 128 << 10,  // from here on, libc itself unmaps a freed block
  quarantine_bytes = 48 << 20,
  // A paged block takes three of the 65,530 mappings that Linux allows a process.
  most_paged = 8000,
  most_paged_in_quarantine = 3000,
  paged_per_site = 8,  // then fewer and fewer
  largest_small_block = 128,
};
static const uint64_t poison_tag = 0xdead;

typedef struct {
  char* address;  // null while the record is spare
  size_t size;
  size_t capacity;  // what we own from `address` on
  Trace allocation, free;
  uint32_t next_in_bucket, next_in_queue;
  bool is_paged, is_freed, is_poisoned;
} Block;

typedef struct {
  uint32_t oldest, newest;
  size_t load, limit;
} Queue;

static Block* blocks;  // number 0 is none
static uint32_t buckets[block_buckets];
static uint32_t blocks_made = 1, first_spare;
static Queue quarantine = {.limit = quarantine_bytes}, paged_quarantine = {.limit = most_paged_in_quarantine};
static uint32_t allocations_at[call_sites];
static int paged_in_use, faults_seen;
static size_t page, suspect_size;
static uint64_t seed;
static bool has_reported, is_locked;
// A thread that forks holds the lock while other libraries' handlers allocate.
static PER_THREAD int lock_depth;

static void lock_heap(void) {
  if (lock_depth++ > 0) return;
  for (int tries = 1; LOAD(is_locked) || __atomic_test_and_set(&is_locked, __ATOMIC_ACQUIRE); ++tries) {
    // The holder may have lost its processor, and may need ours.
    if (tries % 1000 == 0) syscall(SYS_nanosleep, &(struct timespec){0, 20000}, NULL);
  }
}

static void unlock_heap(void) {
  if (lock_depth == 1) STORE(is_locked, false);
  --lock_depth;
}

void start_heap(void) {
  blocks = reserve(most_blocks * sizeof(Block));
  page = (size_t)sysconf(_SC_PAGESIZE);
  seed = number_in_variable("CRASHBISECT_GUARD_SEED");
  suspect_size = number_in_variable("CRASHBISECT_GUARD_SIZE");
  __register_atfork(lock_heap, unlock_heap, unlock_heap, NULL);
}

static bool is_watching(void) { return LOAD(guard_is_on) && blocks != NULL; }

static size_t round_up(size_t size, size_t unit) { return (size + unit - 1) & ~(unit - 1); }

// The link that leads to the block at `address`, or to 0.
static uint32_t* link_to(const void* address) {
  // Neighbouring blocks get neighbouring buckets, which the processor's cache then holds.
  const uintptr_t bits = (uintptr_t)address;
  uint32_t* link = &buckets[(mix(0, bits >> 16) + (bits >> 5)) % block_buckets];
  while (*link != 0 && blocks[*link].address != address) link = &blocks[*link].next_in_bucket;
  return link;
}

static void forget(uint32_t* link) {
  const uint32_t number = *link;
  *link = blocks[number].next_in_bucket;
  blocks[number] = (Block){.next_in_queue = first_spare};
  first_spare = number;
}

// Reports

// Only the first error of a process, since later ones may follow from it.
static void report(const char* kind, const char* access, const Block* block, const char* role, Trace trace) {
  if (__atomic_test_and_set(&has_reported, __ATOMIC_ACQUIRE)) return;
  RecordWriter writer;
  begin_record(&writer);
  write_text(&writer, "kind", kind);
  write_text(&writer, "access", access);
  write_number(&writer, "size", block->size);
  if (role != NULL) write_trace(&writer, role, trace);
  if (block->is_freed) write_trace(&writer, "free", block->free);
  write_trace(&writer, "allocation", block->allocation);
  end_record(&writer, "error");
}

// Call it with the lock held.
static void stop_job(void) {
  // In glibc's words, so that it reads as the memory error that it is.
  static const char message[] = "free(): corrupted heap, found by crashbisect's guard\n";
  // A handler of the abort may allocate, and wait for other threads that do.
  lock_depth = 0;
  STORE(is_locked, false);
  syscall(SYS_write, STDERR_FILENO, message, sizeof message - 1);
  abort();
}

// Patterns

// The middle bits leave room for the offset of a field.
static uint64_t poison_of(const Block* block) {
  return poison_tag << 48 | (uint64_t)(block - blocks) << 24 | 1 << 23;
}

static const Block* source_of_poison(uint64_t word) {
  const uint64_t number = word >> 24 & 0xffffff;
  const bool is_poison = word >> 48 == poison_tag && number < blocks_made && blocks[number].is_freed;
  return is_poison ? &blocks[number] : NULL;
}

static void poison(const Block* block) {
  const uint64_t word = poison_of(block);
  for (size_t at = 0; at + 8 <= block->capacity; at += 8) __builtin_memcpy(block->address + at, &word, 8);
}

static size_t margin_of(const Block* block) {
  return block->capacity - block->size < 2 * margin ? block->capacity - block->size : 2 * margin;
}

// Reports a write to a block's margin, or to a freed block.
static bool find_damage(const Block* block) {
  bool is_damaged = false;
  if (!block->is_freed) {
    for (size_t at = 0; at < margin_of(block); ++at)
      is_damaged |= (uint8_t)block->address[block->size + at] != margin_byte;
  } else if (block->is_poisoned && !block->is_paged) {
    const uint64_t word = poison_of(block);
    for (size_t at = 0; at < block->capacity / 8; ++at) is_damaged |= ((uint64_t*)block->address)[at] != word;
  }
  if (is_damaged) report(block->is_freed ? "use_after_free" : "overflow", "write", block, NULL, (Trace){0});
  return is_damaged;
}

static bool find_any_damage(void) {
  for (uint32_t number = 1; number < blocks_made; ++number) {
    if (blocks[number].address != NULL && find_damage(&blocks[number])) return true;
  }
  return false;
}

// Paged blocks: the block's own pages, then one that can only be read, then one that can't be touched.

static char* first_page(const Block* block) { return (char*)((uintptr_t)block->address & ~(page - 1)); }

static size_t own_bytes(const Block* block) {
  return (size_t)(block->address + block->capacity - first_page(block));
}

static bool deserves_pages(size_t size, const Stack* stack) {
  const int in_use = LOAD(paged_in_use);
  if (size == 0 || in_use >= most_paged) return false;
  if (size >= large) return true;
  const bool is_import = stack == NULL || stack->is_import;
  if (size == suspect_size && (!is_import || in_use < most_paged / 2)) return true;
  if (stack == NULL || in_use >= (is_import ? most_paged / 4 : most_paged / 2)) return false;
  const uint64_t site = call_site_of(stack);
  const uint32_t count = ADD(allocations_at[site % call_sites], 1);
  return is_import ? count == 1 : mix(mix(seed, site), count) % count < paged_per_site;
}

static void allocate_pages(Block* block, size_t alignment) {
  // No type is aligned to more than the lowest bit of its size, so a suspect can end right at its last page.
  const size_t lowest_bit = block->size & -block->size;
  if (block->size == suspect_size && alignment == least_alignment && lowest_bit < alignment)
    alignment = lowest_bit;
  const size_t capacity = round_up(block->size, alignment);
  const size_t own = round_up(capacity, page);
  char* start = mmap(NULL, own + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return;
  if (mprotect(start, own, PROT_READ | PROT_WRITE) != 0 || mprotect(start + own, page, PROT_READ) != 0) {
    munmap(start, own + 2 * page);
    return;
  }
  ADD(paged_in_use, 1);
  block->address = start + own - capacity;
  block->capacity = capacity;
  block->is_paged = true;
}

// Allocating and freeing

static void release(const Block* block) {
  if (block->is_paged) {
    munmap(first_page(block), own_bytes(block) + 2 * page);
  } else {
    // Or a later use of uninitialized memory would look like a use of this block.
    if (block->is_poisoned) memset(block->address, 0, block->capacity);
    next.free(block->address);
  }
}

static bool remember(const Block* block) {
  lock_heap();
  uint32_t* link = link_to(block->address);
  // A library that is bound to libc's own free may have freed the last block at this address.
  if (*link != 0 && !blocks[*link].is_freed) forget(link);
  const uint32_t number = first_spare != 0 ? first_spare : blocks_made < most_blocks ? blocks_made++ : 0;
  if (number != 0) {
    first_spare = blocks[number].next_in_queue;
    blocks[number] = *block;
    blocks[number].next_in_bucket = *link;
    *link = number;
  }
  unlock_heap();
  return number != 0;
}

// `spare` is room for the block to grow in.
static void* allocate(size_t size, size_t alignment, size_t spare, bool zeroed) {
  if (size > PTRDIFF_MAX / 2) return errno = ENOMEM, NULL;
  const int callers_errno = errno;
  Block block = {.size = size, .allocation = trace_here(NULL)};
  if (spare == 0 && alignment <= page && deserves_pages(size, block.allocation.stack))
    allocate_pages(&block, alignment);
  errno = callers_errno;
  if (!block.is_paged) {
    block.capacity = round_up(size + spare + margin, 8);
    block.address = alignment > least_alignment ? next.memalign(alignment, block.capacity)
                    : zeroed                    ? next.calloc(block.capacity, 1)
                                                : next.malloc(block.capacity);
    if (block.address == NULL) return NULL;
  }
  memset(block.address + size, margin_byte, margin_of(&block));
  if (remember(&block) || !block.is_paged) return block.address;
  release(&block);
  ADD(paged_in_use, -1);
  return zeroed ? next.calloc(size, 1) : next.memalign(alignment, size);
}

// A paged block weighs 1, and 1 more for each 4 MB of address space that it takes.
static size_t load_of(const Block* block) {
  return block->is_paged ? 1 + block->size / (4 << 20) + (block->size < large ? block->size / 32768 : 0)
                         : block->capacity + sizeof(Block);
}

static void put_in_quarantine(Block* block) {
  const bool poisons = block->is_paged ? block->size < large : block->capacity < quarantine_bytes / 4;
  if (poisons) poison(block);
  if (block->is_paged) {
    mprotect(first_page(block), own_bytes(block), poisons ? PROT_READ : PROT_NONE);
    if (!poisons) madvise(first_page(block), own_bytes(block), MADV_DONTNEED);
    ADD(paged_in_use, -1);
  }
  Queue* queue = block->is_paged ? &paged_quarantine : &quarantine;
  const uint32_t number = (uint32_t)(block - blocks);
  lock_heap();
  block->is_poisoned = poisons;
  *(queue->oldest == 0 ? &queue->oldest : &blocks[queue->newest].next_in_queue) = number;
  queue->newest = number;
  queue->load += load_of(block);
  while (queue->load > queue->limit) {
    const Block oldest = blocks[queue->oldest];
    if (find_damage(&blocks[queue->oldest])) stop_job();
    queue->oldest = oldest.next_in_queue;
    queue->load -= load_of(&oldest);
    forget(link_to(oldest.address));
    unlock_heap();
    release(&oldest);
    lock_heap();
  }
  unlock_heap();
}

// Null if the block isn't ours. Stops the job if it can't be freed. Call it with the lock held.
static Block* block_to_free(const void* address, Trace trace) {
  const Block* source = source_of_poison((uintptr_t)address);
  Block* block = &blocks[*link_to(address)];
  if (source != NULL) report("use_after_free", "read", source, "fault", trace);
  if (block->is_freed) report("double_free", "free", block, "fault", trace);
  if (source != NULL || block->is_freed || (block != blocks && find_damage(block))) stop_job();
  return block != blocks ? block : NULL;
}

#if __has_attribute(zero_call_used_regs)
// Poison left in a register would be blamed for the job's next crash.
__attribute__((zero_call_used_regs("all-gpr")))
#endif
EXPORTED void
free(void* address) {
  if (address == NULL || !find_next()) return;
  if (!is_watching()) return next.free(address);
  const int callers_errno = errno;
  const Trace trace = trace_here(NULL);
  lock_heap();
  Block* block = block_to_free(address, trace);
  if (block != NULL) {
    block->free = trace;
    block->is_freed = true;
  }
  const bool was_shared = block != NULL && block->allocation.thread != trace.thread;
  unlock_heap();
  block != NULL ? put_in_quarantine(block) : next.free(address);
  if (was_shared) maybe_pause(trace.stack);
  errno = callers_errno;
}

EXPORTED void* malloc(size_t size) {
  if (!find_next()) return NULL;
  return is_watching() ? allocate(size, least_alignment, 0, false) : next.malloc(size);
}

EXPORTED void* calloc(size_t count, size_t each) {
  if (!find_next()) return NULL;
  size_t size = 0;
  if (!is_watching() || __builtin_mul_overflow(count, each, &size)) return next.calloc(count, each);
  return allocate(size, least_alignment, 0, true);
}

// It moves the block, which shows up pointers that were kept into the old one. A long block that keeps
// growing would then be copied in quadratic time, so that gets room to grow in.
EXPORTED void* realloc(void* address, size_t size) {
  if (!find_next()) return NULL;
  if (!is_watching()) return next.realloc(address, size);
  if (address == NULL) return malloc(size);
  if (size == 0) return free(address), NULL;
  const Trace trace = trace_here(NULL);
  lock_heap();
  Block* block = block_to_free(address, trace);
  const size_t old_size = block != NULL ? block->size : 0;
  const bool grows = old_size > page && size >= old_size;
  const bool fits = grows && !block->is_paged && size <= block->capacity - margin;
  if (fits) {
    block->size = size;
    memset(block->address + size, margin_byte, margin_of(block));
  }
  unlock_heap();
  if (block == NULL) return next.realloc(address, size);
  if (fits) return address;
  void* moved = allocate(size, least_alignment, grows ? size / 4 : 0, false);
  if (moved == NULL) return NULL;
  memcpy(moved, address, old_size < size ? old_size : size);
  free(address);
  return moved;
}

static bool is_power_of_two(size_t number) { return number != 0 && (number & (number - 1)) == 0; }

EXPORTED void* memalign(size_t alignment, size_t size) {
  if (!find_next()) return NULL;
  if (!is_watching() || !is_power_of_two(alignment)) return next.memalign(alignment, size);
  // Twice the least, so that it is never taken for a block whose alignment is ours to choose.
  return allocate(size, alignment <= least_alignment ? 2 * least_alignment : alignment, 0, false);
}

EXPORTED void* aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }

EXPORTED int posix_memalign(void** result, size_t alignment, size_t size) {
  if (!is_power_of_two(alignment) || alignment < sizeof(void*)) return EINVAL;
  void* address = memalign(alignment, size);
  if (address == NULL) return ENOMEM;
  *result = address;
  return 0;
}

static bool find_size(const void* address, size_t* size) {
  if (!is_watching()) return false;
  lock_heap();
  const uint32_t number = *link_to(address);
  *size = blocks[number].size;
  unlock_heap();
  return number != 0;
}

EXPORTED size_t malloc_usable_size(void* address) {
  size_t size = 0;
  return find_size(address, &size) || !find_next() ? size : next.malloc_usable_size(address);
}

size_t size_of_block(const void* address) {
  size_t size = 0;
  find_size(address, &size);
  return size;
}

bool find_small_block(bool (*visit)(const uintptr_t*, size_t, void*), void* argument) {
  if (!is_watching()) return false;
  bool found = false;
  lock_heap();
  for (const Block* block = blocks + 1; !found && block < blocks + blocks_made; ++block) {
    if (block->address != NULL && !block->is_freed && block->size <= largest_small_block)
      found = visit((const uintptr_t*)block->address, block->size / 8, argument);
  }
  unlock_heap();
  return found;
}

// Faults

static const char* access_of(const ucontext_t* context) {
#ifdef __x86_64__
  return context->uc_mcontext.gregs[REG_ERR] & 2 ? "write" : "read";
#else
  (void)context;
  return "access";
#endif
}

static const Block* poison_in_fault(const siginfo_t* info, const ucontext_t* context) {
#ifdef __x86_64__
  // The processor doesn't say which invalid address it was given.
  for (int index = 0; info->si_code == SI_KERNEL && index < REG_RIP; ++index) {
    const Block* block = source_of_poison((uint64_t)context->uc_mcontext.gregs[index]);
    if (block != NULL) return block;
  }
  return NULL;
#else
  (void)context;
  return source_of_poison((uintptr_t)info->si_addr | (poison_tag >> 8) << 56);  // the top byte is dropped
#endif
}

void explain_fault(const siginfo_t* info, const ucontext_t* context) {
  // A virtual machine that uses faults for its own ends has thousands, and each search takes a while.
  const int most_searches = 100;
  if (!is_watching() || ADD(faults_seen, 1) > most_searches) return;
  const Trace trace = trace_here(context);
  const char* address = info->si_addr;
  lock_heap();
  const Block* source = poison_in_fault(info, context);
  if (source != NULL) report("use_after_free", "read", source, "fault", trace);
  for (const Block* block = blocks + 1; block < blocks + blocks_made; ++block) {
    if (!block->is_paged || address < first_page(block) ||
        address >= block->address + block->capacity + 2 * page)
      continue;
    if (block->is_freed) report("use_after_free", access_of(context), block, "fault", trace);
    if (address >= block->address + block->capacity)
      report("overflow", access_of(context), block, "fault", trace);
  }
  find_any_damage();
  unlock_heap();
}

__attribute__((destructor)) static void check_at_exit(void) {
  if (!is_watching()) return;
  lock_heap();
  if (find_any_damage()) stop_job();
  unlock_heap();
}
