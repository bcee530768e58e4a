// Walks a native stack by the .eh_frame tables, since wheels are built without frame pointers. libgcc's
// unwinder reads those tables again for every frame, which is too slow for every malloc. This one remembers,
// for each return address, where the caller's frame is. It stops at a frame that takes a DWARF expression.
#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "guard.h"

#if defined(__x86_64__)
enum { fp_column = 6, sp_column = 7, return_column = 16 };
#elif defined(__aarch64__)
enum { fp_column = 29, sp_column = 31, return_column = 30 };
#endif

enum { cached_rules = 1 << 16, deepest_saved_state = 8 };
enum Base { unknown_base, sp_base, fp_base };

// Where the canonical frame address (CFA) is, and how far from it two registers are saved (0: they aren't).
typedef union {
  struct {
    int32_t cfa_offset : 29;
    uint32_t base : 3;
    int16_t return_offset, fp_offset;
  };
  uint64_t bits;
} Rule;

// Threads share it without a lock: a torn entry fails the check.
static struct {
  uint64_t address_xor_rule, rule;
} rule_cache[cached_rules];

// glibc's struct dl_find_object, which the headers before 2.35 lack.
typedef struct {
  uint64_t flags;
  void *start, *end;
  const struct link_map* map;
  const uint8_t* unwind_table;
  uint64_t reserved[16];
} FoundObject;

static int (*find_object)(void* address, FoundObject* found);

void start_unwinder(void) {
  find_object = (int (*)(void*, FoundObject*))dlsym(RTLD_DEFAULT, "_dl_find_object");
}

// `module->base` holds the address to look for.
static int check_module(struct dl_phdr_info* info, size_t size, void* argument) {
  (void)size;
  Module* module = argument;
  Module found = {info->dlpi_name, info->dlpi_addr, NULL};
  bool covers = false;
  for (const ElfW(Phdr)* part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; ++part) {
    const uintptr_t start = info->dlpi_addr + part->p_vaddr;
    if (part->p_type == PT_LOAD && module->base - start < part->p_memsz) covers = true;
    if (part->p_type == PT_GNU_EH_FRAME) found.unwind_table = (const uint8_t*)start;
  }
  if (covers) *module = found;
  return covers;
}

bool find_module(uintptr_t address, Module* module) {
  module->base = address;
  // Only where the newer function is missing, since this one takes the loader's lock.
  if (find_object == NULL) return dl_iterate_phdr(check_module, module) != 0;
  FoundObject found;
  if (find_object((void*)address, &found) != 0) return false;
  *module = (Module){found.map->l_name, found.map->l_addr, found.unwind_table};
  return true;
}

static uint64_t read_fixed(const uint8_t** at, size_t bytes) {
  uint64_t value = 0;
  memcpy(&value, *at, bytes);
  *at += bytes;
  return value;
}

static int64_t read_leb128(const uint8_t** at, bool is_signed) {
  uint64_t value = 0;
  unsigned shift = 0;
  uint8_t byte = 0;
  do {
    byte = *(*at)++;
    value |= (uint64_t)(byte & 0x7f) << (shift % 64);
    shift += 7;
  } while (byte & 0x80);
  if (is_signed && (byte & 0x40) && shift < 64) value |= ~(uint64_t)0 << shift;
  return (int64_t)value;
}

// The number alone, whatever it is relative to.
static uint64_t read_encoded(const uint8_t** at, uint8_t encoding) {
  static const uint8_t widths[8] = {8, 0, 2, 4, 8};
  return (encoding & 7) == 1 ? (uint64_t)read_leb128(at, encoding & 8) : read_fixed(at, widths[encoding & 7]);
}

// A run of call frame instructions, as in section 6.4 of the DWARF standard.
typedef struct {
  int64_t code_factor, data_factor;
  uintptr_t location, target;
  Rule rule, initial, saved[deepest_saved_state];
  int depth;
} Program;

static void save_register(Program* program, int64_t column, int64_t offset) {
  if (offset != (int16_t)offset) offset = 0;
  if (column == return_column) program->rule.return_offset = (int16_t)offset;
  if (column == fp_column) program->rule.fp_offset = (int16_t)offset;
}

static void restore_register(Program* program, int64_t column) {
  const Rule initial = program->initial;
  save_register(program, column, column == fp_column ? initial.fp_offset : initial.return_offset);
}

static enum Base base_of(int64_t column) {
  return column == sp_column ? sp_base : column == fp_column ? fp_base : unknown_base;
}

// False for an instruction that we don't know.
static bool run_extended(Program* program, uint8_t code, const uint8_t** at) {
  Rule* rule = &program->rule;
  const bool has_column = (code >= 0x05 && code <= 0x09) || code == 0x0c || code == 0x0d ||
                          (code >= 0x10 && code <= 0x12) || code == 0x16;
  const int64_t column = has_column ? read_leb128(at, false) : -1;
  switch (code) {
    case 0x00:  // nop
    case 0x2d:  // AArch64's negate_ra_state
      return true;
    case 0x02:  // advance_loc1, 2 and 4
    case 0x03:
    case 0x04:
      program->location += read_fixed(at, (size_t)1 << (code - 2)) * (uint64_t)program->code_factor;
      return true;
    case 0x05:  // offset_extended, and its signed form
    case 0x11:
      save_register(program, column, read_leb128(at, code == 0x11) * program->data_factor);
      return true;
    case 0x06:  // restore_extended
      restore_register(program, column);
      return true;
    case 0x09:  // register
    case 0x2e:  // GNU_args_size
      read_leb128(at, false);
      __attribute__((fallthrough));
    case 0x07:  // undefined
    case 0x08:  // same_value
      save_register(program, column, 0);
      return true;
    case 0x0a:  // remember_state
      if (program->depth == deepest_saved_state) return false;
      program->saved[program->depth++] = *rule;
      return true;
    case 0x0b:  // restore_state
      if (program->depth == 0) return false;
      *rule = program->saved[--program->depth];
      return true;
    case 0x0c:  // def_cfa, and its signed form
    case 0x12:
      rule->cfa_offset = code == 0x12 ? read_leb128(at, true) * program->data_factor : read_leb128(at, false);
      __attribute__((fallthrough));
    case 0x0d:  // def_cfa_register
      rule->base = base_of(column);
      return true;
    case 0x0e:  // def_cfa_offset, and its signed form
    case 0x13:
      rule->cfa_offset = code == 0x13 ? read_leb128(at, true) * program->data_factor : read_leb128(at, false);
      return true;
    case 0x0f:    // def_cfa_expression
    case 0x10:    // expression
    case 0x16: {  // val_expression
      const int64_t length = read_leb128(at, false);
      *at += length;
      if (code == 0x0f || column == fp_column || column == return_column) rule->base = unknown_base;
      return true;
    }
    default:
      return false;
  }
}

static bool run(Program* program, const uint8_t* at, const uint8_t* end) {
  while (at < end && program->location <= program->target) {
    const uint8_t code = *at++;
    const uint8_t operand = code & 0x3f;
    if (code >> 6 == 1) program->location += operand * (uint64_t)program->code_factor;
    if (code >> 6 == 2) save_register(program, operand, read_leb128(&at, false) * program->data_factor);
    if (code >> 6 == 3) restore_register(program, operand);
    if (code >> 6 == 0 && !run_extended(program, code, &at)) return false;
  }
  return true;
}

// Runs the entry that a function shares with others (its CIE), and then its own (its FDE).
static Rule rule_from_entry(const uint8_t* own, uintptr_t function, uintptr_t address) {
  const Rule none = {.bits = 0};
  const uint64_t own_length = read_fixed(&own, 4);
  const uint8_t* own_end = own + own_length;
  const uint8_t* shared = own_end - own_length - read_fixed(&own, 4);
  const uint64_t shared_length = read_fixed(&shared, 4);
  const uint8_t* shared_end = shared + shared_length;
  const char* letters = (const char*)shared + 5;
  if (letters[0] != 'z') return none;
  shared = (const uint8_t*)letters + strlen(letters) + 1;

  Program program = {.location = function, .target = address};
  program.code_factor = read_leb128(&shared, false);
  program.data_factor = read_leb128(&shared, true);
  read_leb128(&shared, false);  // the return column
  const int64_t data_length = read_leb128(&shared, false);
  const uint8_t* data = shared;
  uint8_t encoding = 0;
  for (const char* letter = letters + 1; *letter == 'R' || *letter == 'L' || *letter == 'P'; ++letter) {
    const uint8_t byte = *data++;
    if (*letter == 'R') encoding = byte;
    if (*letter == 'P') read_encoded(&data, byte);
  }
  read_encoded(&own, encoding);
  if (address - function >= read_encoded(&own, encoding)) return none;
  const int64_t own_data_length = read_leb128(&own, false);
  if (!run(&program, shared + data_length, shared_end)) return none;
  program.initial = program.rule;
  return run(&program, own + own_data_length, own_end) ? program.rule : none;
}

// Searches .eh_frame_hdr, in the one form that linkers write.
static Rule find_rule(uintptr_t address) {
  const Rule none = {.bits = 0};
  Module module;
  if (!find_module(address, &module) || module.unwind_table == NULL) return none;
  const uint8_t* header = module.unwind_table;
  if (memcmp(header, "\x01\x1b\x03\x3b", 4) != 0) return none;
  const int32_t(*rows)[2] = (const int32_t(*)[2])(header + 12);
  uint32_t low = 0;
  for (uint32_t high = *(const uint32_t*)(header + 8); low < high;) {
    const uint32_t middle = low + (high - low) / 2;
    if ((uintptr_t)(header + rows[middle][0]) <= address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low == 0
             ? none
             : rule_from_entry(header + rows[low - 1][1], (uintptr_t)(header + rows[low - 1][0]), address);
}

static Rule rule_at(uintptr_t address) {
  __typeof__(rule_cache[0])* entry = &rule_cache[mix(0, address) % cached_rules];
  Rule rule = {.bits = LOAD(entry->rule)};
  if ((LOAD(entry->address_xor_rule) ^ rule.bits) == address) return rule;
  rule = find_rule(address);
  STORE(entry->rule, rule.bits);
  STORE(entry->address_xor_rule, address ^ rule.bits);
  return rule;
}

bool step_out(Frame* frame, bool interrupted) {
  const Rule rule = rule_at(interrupted ? frame->pc : frame->pc - 1);
  const uintptr_t cfa = (rule.base == sp_base ? frame->sp : frame->fp) + (uintptr_t)(intptr_t)rule.cfa_offset;
  if (rule.base == unknown_base || cfa < frame->sp) return false;
  frame->pc = rule.return_offset != 0 ? *(const uintptr_t*)(cfa + rule.return_offset) : frame->link;
  frame->pc &= ((uintptr_t)1 << 48) - 1;  // AArch64 may sign it in the bits above
  if (rule.fp_offset != 0) frame->fp = *(const uintptr_t*)(cfa + rule.fp_offset);
  frame->sp = cfa;
  frame->link = 0;
  return frame->pc != 0;
}

Frame interrupted_frame(const ucontext_t* context) {
  const mcontext_t* machine = &context->uc_mcontext;
#if defined(__x86_64__)
  return (Frame){machine->gregs[REG_RIP], machine->gregs[REG_RSP], machine->gregs[REG_RBP], 0};
#elif defined(__aarch64__)
  return (Frame){machine->pc, machine->sp, machine->regs[fp_column], machine->regs[return_column]};
#endif
}
