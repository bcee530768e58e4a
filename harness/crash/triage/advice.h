// What a person should make of a log: what it means, what it can't tell, and what to try.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "crash/log/reader.h"
#include "crash/triage/known_causes.h"

namespace crashbisect::crash {

struct NextStep {
  std::string why{};
  std::string command{};
};

// Sentences that explain one death.
std::vector<std::string> meanings_of(const Death& death);
// The cause of the log's main failure, if it is one that needs no bisect.
std::optional<KnownCause> cause_of(const LogReading& log);
// Sentences on what the log leaves open.
std::vector<std::string> unknowns_of(const LogReading& log);
// `log_name` is "-" for standard input.
std::vector<NextStep> next_steps(const LogReading& log, const std::string& log_name);

// The installed package in whose code the faulting thread was, or empty. Never a bystander's.
std::string suspect_package(const Event& event);

// Plain text that can't drive a terminal. `log_name` is "-" for standard input.
std::string triage_text(const LogReading& log, const std::string& log_name);

}  // namespace crashbisect::crash
