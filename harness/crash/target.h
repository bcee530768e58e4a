// Decides which crashes count as the bug that is being searched for.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/event.h"

namespace crashbisect::crash {

// Whether `event` meets a non-empty expectation.
bool meets(const Expectation& expectation, const Event& event);

// The same for a trial, of which the exit code, the output and the tests are known too.
bool meets(const Expectation& expectation, const Event& event, const Observation& observation);

// One signature, and where it was seen.
struct SignatureCount {
  const Event* event = nullptr;
  int at_bad_end = 0;
  int at_good_end = 0;
  int elsewhere = 0;
};

struct EndTrials {
  int bad = 0;  // finished trials at each end
  int good = 0;
};

// Learns the target at the bad end and sorts every signature by it: signature -> match.
// Until a crash or hang was seen at the bad end, every crash and hang is provisional.
std::map<std::string, Match> learn_target(const std::vector<SignatureCount>& seen, EndTrials trials);

// Whether the innermost frames that aren't the runtime's are of the same library, in whatever environment.
bool in_one_library(const Event& a, const Event& b);

// Whether only one of the two has native frames, and all else is the same.
bool differ_by_tracing(const Event& a, const Event& b);

// Whether the two may be endings of one bug: both corrupt memory, both hang, or both have the same message.
bool are_kin(const Event& a, const Event& b);

// Whether both print the same message from the same library, so that only their stacks differ.
bool end_alike(const Event& a, const Event& b);

// Whether the error says that the release can't be used at all.
bool is_import_failure(const Event& event);

}  // namespace crashbisect::crash
