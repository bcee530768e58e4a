// Decides what becomes of a call that binds a socket or reaches for a server.
#pragma once

#include <string>

#include "trial/sandbox/calls.h"
#include "trial/sandbox/effect_log.h"
#include "trial/sandbox/file_view.h"

namespace crashbisect::trial {

struct SocketRules {
  FileView* view = nullptr;   // without one, sockets in the file system are left alone
  std::string link_folder{};  // for links that keep the path of a socket's copy short enough
  bool isolated = false;      // only the trial's own servers can be reached
};

// Throws Refusal.
Decision decide_socket_call(const SystemCall& call, const Caller& caller, const SocketRules& rules,
                            EffectLog& log);

}  // namespace crashbisect::trial
