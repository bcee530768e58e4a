// A stopped thread's registers: all that the tracer knows of the processor (x86-64 and AArch64).
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

namespace crashbisect::inspect {

struct Registers {
  std::vector<std::uint64_t> dwarf{};  // in DWARF's order
  std::uint64_t pc = 0;
  std::uint64_t sp = 0;
  std::int64_t system_call = -1;  // meaningful only while the thread is in one
  std::uint64_t pthread = 0;      // pthread_self(); known on x86-64 only
};

// From the kernel's user_regs_struct, as ptrace gives it and a core holds it.
std::optional<Registers> registers_in(std::string_view bytes);
// Nothing for a thread that isn't stopped, or is of another architecture than ours.
std::optional<Registers> registers_of(pid_t thread);

using WordReader = std::function<std::optional<std::uint64_t>(std::uint64_t address)>;

// The caller's registers, given those just after a call instruction. `pc` is the return address.
std::optional<Registers> undo_call(Registers registers, const WordReader& read_word);

}  // namespace crashbisect::inspect
