// Writes records, without stdio. A record's file is named KIND-THREAD, and appears whole or not at all.
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "guard.h"

enum { longest_folder = 400, longest_path = longest_folder + 64, longest_number = 21 };

static char folder[longest_folder];
static char program[PATH_MAX];

bool start_records(void) {
  const char* named = getenv("CRASHBISECT_GUARD");
  if (named == NULL || strlen(named) >= sizeof folder) return false;
  strcpy(folder, named);
  // This file says that the guard was loaded.
  char path[longest_path];
  const int started = open(strcat(strcpy(path, folder), "/started"), O_RDONLY | O_CREAT | O_CLOEXEC, 0644);
  if (started >= 0) close(started);
  return readlink("/proc/self/exe", program, sizeof program - 1) > 0;
}

static const char* digits_of(uint64_t number, char buffer[longest_number]) {
  char* at = buffer + longest_number - 1;
  *at = '\0';
  do *--at = (char)('0' + number % 10);
  while ((number /= 10) != 0);
  return at;
}

static const char* path_of(const char* kind, char path[longest_path]) {
  char digits[longest_number];
  strcat(strcat(strcat(strcpy(path, folder), "/"), kind), "-");
  return strcat(path, digits_of((uint64_t)this_thread()->id, digits));
}

// System calls are made directly, since libc's functions for them would let the thread be cancelled.
static void flush(RecordWriter* writer) {
  syscall(SYS_write, writer->file, writer->buffer, writer->length);
  writer->length = 0;
}

static void put_character(RecordWriter* writer, char character) {
  if (writer->length == sizeof writer->buffer) flush(writer);
  writer->buffer[writer->length++] = character;
}

static void put_word(RecordWriter* writer, const char* text, char end) {
  for (; *text != '\0'; ++text) put_character(writer, *text == '\n' ? ' ' : *text);
  put_character(writer, end);
}

static void write_frame(RecordWriter* writer, const char* key, uint64_t number, const char* text) {
  char digits[longest_number];
  put_word(writer, key, ' ');
  put_word(writer, digits_of(number, digits), ' ');
  put_word(writer, text, '\n');
}

void write_text(RecordWriter* writer, const char* key, const char* text) {
  put_word(writer, key, ' ');
  put_word(writer, text, '\n');
}

void write_number(RecordWriter* writer, const char* key, uint64_t number) {
  char digits[longest_number];
  write_text(writer, key, digits_of(number, digits));
}

void write_trace(RecordWriter* writer, const char* role, Trace trace) {
  write_frame(writer, "stack", (uint64_t)current_id_of(trace.thread), role);
  const Stack* stack = trace.stack;
  if (stack == NULL) return;
  for (size_t i = 0; i < stack->native_count; ++i) {
    Module module;
    if (!find_module(stack->frames[i] - 1, &module)) module = (Module){NULL, 0, NULL};
    const char* path = module.path == NULL ? "" : module.path[0] == '\0' ? program : module.path;
    write_frame(writer, "native", stack->frames[i] - module.base, path);
  }
  for (size_t i = 0; i < stack->python_count; ++i) {
    const PythonFrame* frame = (const PythonFrame*)stack->frames[stack->native_count + i];
    write_frame(writer, "python", frame->line > 0 ? (uint64_t)frame->line : 0, frame->text);
  }
}

void begin_record(RecordWriter* writer) {
  char path[longest_path];
  writer->length = 0;
  writer->file = (int)syscall(SYS_openat, AT_FDCWD, path_of("draft", path),
                              O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  write_number(writer, "time", (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec);
  write_number(writer, "process", (uint64_t)getpid());
}

void end_record(RecordWriter* writer, const char* kind) {
  flush(writer);
  syscall(SYS_close, writer->file);
  char path[longest_path];
  rename(path_of("draft", writer->buffer), path_of(kind, path));
}

void remove_record(const char* kind) {
  char path[longest_path];
  unlink(path_of(kind, path));
}
