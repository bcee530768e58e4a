// A run as one zip that someone else can reproduce, with or without crashbisect.
#pragma once

#include <string>

#include "model/summary.h"

namespace crashbisect::report {

struct Bundle {
  std::string zip;
  std::string description;  // for the terminal: what was packed, and what keeps it from replaying elsewhere
};

enum class CredentialFiles { left_out, masked };

// As safe to share as a report. Throws UserError if no trial was a hit or clean.
Bundle make_bundle(const RunRecord& record, CredentialFiles credentials = CredentialFiles::left_out);

// The run that a bundle holds, printable and without its logs. Inline code comes back as a script. Writes
// nothing. Throws UserError if the file isn't a bundle, is of a newer format or is unsafe to unpack.
RunRecord open_bundle(const std::string& path);

}  // namespace crashbisect::report
