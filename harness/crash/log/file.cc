#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/interrupt.h"
#include "base/secrets.h"
#include "crash/log/reader.h"
#include "model/redactor.h"

namespace crashbisect::crash {
namespace {

struct NotALog {
  std::string_view magic;
  std::string_view what_and_mend;
};

constexpr NotALog binary_formats[] = {
    {"\x1F\x8B", "is compressed; unpack it on the way: zcat FILE | crashbisect triage -"},
    {"\x28\xB5\x2F\xFD", "is compressed; unpack it on the way: zstdcat FILE | crashbisect triage -"},
    {"\xFD"
     "7zXZ",
     "is compressed; unpack it on the way: xzcat FILE | crashbisect triage -"},
    {"BZh91AY", "is compressed; unpack it on the way: bzcat FILE | crashbisect triage -"},
    {"PK\x03\x04", "is a zip archive; unpack it on the way: unzip -p FILE | crashbisect triage -"},
    {"\x7F"
     "ELF",
     "is a program or a core dump; for a core: gdb -batch -ex 'thread apply all bt' PROGRAM CORE | "
     "crashbisect triage -"},
    {"\x89PNG", "is a picture; paste the log as text"},
    {"\xFF\xD8\xFF", "is a picture; paste the log as text"},
    {"%PDF-", "is a PDF; paste the log as text"},
};

// Waits in short steps, so that Ctrl-C ends a wait on a silent pipe.
size_t read_log_chunk(int file, std::string& buffer, const std::string& name) {
  constexpr int step_ms = 100;
  while (true) {
    check_interrupt();
    pollfd ready{.fd = file, .events = POLLIN, .revents = 0};
    if (::poll(&ready, 1, step_ms) <= 0) continue;
    const ssize_t size = ::read(file, buffer.data(), buffer.size());
    if (size >= 0) return static_cast<size_t>(size);
    if (errno == EISDIR) throw UserError(fmt::format("{} is a folder; name one log in it", name));
    if (errno != EINTR && errno != EAGAIN)
      throw UserError(fmt::format("cannot read {}: {}", name, std::strerror(errno)));
  }
}

}  // namespace

LogReading read_log_file(const std::string& path) {
  const std::string name = path == "-" ? "standard input" : path;
  const Descriptor file(path == "-" ? ::dup(STDIN_FILENO)
                                    : ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) throw UserError(fmt::format("cannot read {}: {}", name, std::strerror(errno)));
  LogReader reader;
  std::string buffer(1 << 17, '\0');
  for (bool first = true;; first = false) {
    const std::string_view chunk(buffer.data(), read_log_chunk(file.get(), buffer, name));
    if (chunk.empty()) break;
    for (const NotALog& format : binary_formats) {
      if (first && chunk.starts_with(format.magic))
        throw UserError(fmt::format("{} {}", name, format.what_and_mend));
    }
    reader.feed(chunk);
  }
  LogReading reading = reader.finish();
  SecretMask secrets;
  secrets.learn(current_variables());
  const Redactor redactor(std::move(secrets));
  for (Death& death : reading.deaths) death.event = redactor.redacted(std::move(death.event));
  for (LogNote& note : reading.notes) note.text = redactor.redacted(std::move(note.text));
  return reading;
}

}  // namespace crashbisect::crash
