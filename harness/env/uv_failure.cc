// run_uv of toolbox.h: whose fault a failure of uv is. When in doubt it is ours, never a version's.
#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/secrets.h"
#include "base/text.h"
#include "env/toolbox.h"

namespace crashbisect::env {
namespace {

struct Trouble {
  std::vector<std::string_view> signs;
  std::string_view mend;
};

// Troubles around the packages. uv words some of them as if nothing could be resolved.
const Trouble* trouble_in(std::string_view reason) {
  static const Trouble troubles[] = {
      {{"No space left on device", "Disk quota exceeded", "File too large"},
       "The disk is full: free some space (`crashbisect clean`), or give another --cache."},
      {{"401 Unauthorized", "403 Forbidden"},
       "The index turns us away: check its address and your credentials."},
      {{"Hash mismatch"}, "The file isn't the one that was locked: check the index, or make the lock anew."},
      {{"network was disabled", "connectivity is disabled"}, "uv is set to work offline: unset UV_OFFLINE."},
      {{"HTTP status", "error sending request", "operation timed out", "network timeout", "Failed to fetch",
        "response body", "reading a body", "Request failed", "Connection refused", "Connection reset",
        "in name resolution", "Network is unreachable", "Could not resolve host"},
       "The index couldn't be reached or isn't well: check the network, or try again later."},
      {{"(os error", "Cannot allocate memory", "Killed signal terminated", "signal: 9"},
       "This machine is the cause, not the packages."},
  };
  const auto* found = std::ranges::find_if(troubles, [&](const Trouble& trouble) {
    return std::ranges::any_of(trouble.signs, [&](auto sign) { return contains(reason, sign); });
  });
  return found == std::end(troubles) ? nullptr : found;
}

}  // namespace

std::string uv_reason(std::string_view errors) {
  std::vector<std::string> lines;
  for (const auto& line : split_lines(errors)) {
    std::string_view text = trim(line);
    if (line.starts_with("error: ") && text.starts_with("error: No solution")) lines.clear();
    for (const std::string_view label : {"error: ", "cause: "}) {
      if (text.starts_with(label)) text.remove_prefix(label.size());
    }
    const bool is_progress = text.starts_with("Using ") || text.starts_with("Resolved ") ||
                             text.starts_with("Download") || text.starts_with("Prepared ");
    if (!text.empty() && !is_progress && !line.starts_with("warning:")) lines.emplace_back(text);
  }
  return join(lines, "\n");
}

bool uv_blames_packages(std::string_view errors) {
  static constexpr std::string_view verdicts[] = {
      "No solution found",         "Failed to build",  "Invalid zip",
      "Failed to extract archive", "Failed to unzip",  "The wheel is invalid",
      "invalid package format",    "Failed to read `", "Failed to parse meta",
      "Couldn't parse metadata",   "does not match",   "is incompatible with"};
  const std::string reason = uv_reason(errors);
  return !trouble_in(reason) &&
         std::ranges::any_of(verdicts, [&](auto sign) { return contains(reason, sign); });
}

ToolResult run_uv(const ToolCall& call, const std::string& doing) {
  ToolResult result = run_tool(call);
  const bool is_verdict = result.exit_code > 0 && uv_blames_packages(result.errors);
  const Trouble* trouble = trouble_in(uv_reason(result.errors));
  result.errors = fit_to_show(result.errors);
  if (result.ok() || is_verdict) return result;
  if (result.signal != 0)
    throw Error(fmt::format("{}: uv was ended by {}", doing, signal_name(result.signal)));
  const std::string message = fmt::format("{}: {}", doing, last_lines(uv_reason(result.errors), 12));
  if (contains(message, "Couldn't parse requirement")) throw UserError(message);
  throw Error(trouble ? fmt::format("{}\n{}", message, trouble->mend) : message);
}

}  // namespace crashbisect::env
