// Carries out decisions on the system calls of a job that isn't traced. The kernel doesn't let us change such
// a call, so the worker makes the other call itself, and hands over the result.
#pragma once

#include <functional>
#include <optional>

#include "trial/sandbox/calls.h"
#include "trial/sandbox/traced_calls.h"
#include "trial/worker/confinement.h"

namespace crashbisect::trial {

// Answers one call that waits at a filter's descriptor, with the file rights of `account` if there is one.
// Returns a refusal if the decision can't be carried out this way. A refused call is left waiting.
std::optional<Refusal> answer_notification(int listener, const Decider& decide,
                                           const std::optional<Account>& account);

// Has the kernel switch between the job and us on one core, which is several times faster. Linux 6.6 can.
void ask_for_direct_switches(int listener);

}  // namespace crashbisect::trial
