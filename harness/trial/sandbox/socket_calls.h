// Decides what becomes of a call that binds a socket or reaches for a server.
#pragma once

#include <set>
#include <string>

#include "base/process.h"
#include "trial/sandbox/calls.h"
#include "trial/sandbox/effect_log.h"
#include "trial/sandbox/file_view.h"

namespace crashbisect::trial {

struct SocketRules {
  std::string link_folder{};    // for links that keep the path of a socket's copy short enough
  bool isolated = false;        // only the trial's own servers can be reached
  std::set<int> proxy_ports{};  // on this machine; a connection to one is a contact with another
};

// The ports on this machine that HTTPS_PROXY and the like name.
std::set<int> proxy_ports_in(const Variables& variables);

// Without a view, sockets in the file system are left alone. Throws Refusal.
Decision decide_socket_call(const SystemCall& call, const Caller& caller, FileView* view,
                            const SocketRules& rules, EffectLog& log);

}  // namespace crashbisect::trial
