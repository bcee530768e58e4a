// Follows who waits for whom. A wait's record has the waiter's stack, and then the holder's if that is known.
#include <algorithm>
#include <cstdlib>

#include "base/text.h"
#include "trial/injected/guard_records.h"

namespace crashbisect::trial {
namespace {

using WaitChain = std::vector<const GuardRecord*>;

const Thread& waiter_of(const GuardRecord& wait) { return wait.stacks.front().thread; }
const Thread& holder_of(const GuardRecord& wait) { return wait.stacks.back().thread; }

// Any thread may release a plain Python lock, so programs use one to wait for a signal, too.
bool only_holder_releases(const GuardRecord& wait) {
  const std::string lock = wait.text("lock");
  return lock == "mutex" || lock == "GIL" || lock == "join" || contains(lock, "RLock");
}

// Conditions, events and queues wait on a lock that they have taken themselves.
bool awaits_signal(const GuardRecord& wait) {
  if (only_holder_releases(wait) || waiter_of(wait).id != holder_of(wait).id) return false;
  const std::vector<PythonFrame>& frames = waiter_of(wait).python_frames;
  return wait.text("lock") == "Python lock" ||
         (!frames.empty() && frames.front().file.ends_with("threading.py"));
}

// From `first` to the wait of its holder and so on, until a holder doesn't wait or has been met before.
WaitChain chain_from(const GuardRecord* first, const std::map<std::string, const GuardRecord*>& by_waiter) {
  WaitChain chain{first};
  for (;;) {
    const auto next = by_waiter.find(holder_of(*chain.back()).id);
    if (chain.back()->number("holder_gone") != 0 || next == by_waiter.end() ||
        std::ranges::count(chain, next->second) > 0)
      return chain;
    chain.push_back(next->second);
  }
}

bool is_cycle(const WaitChain& chain) {
  return chain.size() > 1 && holder_of(*chain.back()).id == waiter_of(*chain.front()).id &&
         chain.back()->number("holder_gone") == 0;
}

bool all_python_threads_wait(const GuardRecord& wait, const std::vector<GuardRecord>& waits) {
  const auto blocked = std::ranges::count_if(waits, [&](const GuardRecord& other) {
    return other.text("process") == wait.text("process") && !waiter_of(other).python_frames.empty();
  });
  return blocked >= wait.number("python_threads");
}

// Its holder is the waiter itself or no longer exists, and no other thread could release it.
bool is_never_released(const GuardRecord& wait, const std::vector<GuardRecord>& waits) {
  if (waiter_of(wait).id != holder_of(wait).id && wait.number("holder_gone") == 0) return false;
  if (only_holder_releases(wait)) return true;
  return wait.text("lock") != "Python lock" && all_python_threads_wait(wait, waits);
}

// Newer Pythons leave no trace of who took a plain lock. It is still never released if no thread can run, and
// then every wait of the process is part of the deadlock.
WaitChain waits_around_unknown_holder(const std::vector<GuardRecord>& waits) {
  const auto stuck = std::ranges::find_if(waits, [&](const GuardRecord& wait) {
    return wait.stacks.size() == 1 && !only_holder_releases(wait) && !awaits_signal(wait) &&
           all_python_threads_wait(wait, waits);
  });
  WaitChain chain;
  for (const GuardRecord& wait : waits) {
    if (stuck != waits.end() && wait.text("process") == stuck->text("process") && !awaits_signal(wait))
      chain.push_back(&wait);
  }
  return chain;
}

Explanation explanation_of(FaultKind kind, const WaitChain& chain) {
  Explanation explanation{.kind = kind, .seen = 1};
  for (const GuardRecord* wait : chain) {
    explanation.stacks.insert(explanation.stacks.end(), wait->stacks.begin(), wait->stacks.end());
    explanation.stacks.back().ended = wait->number("holder_gone") != 0;
  }
  return explanation;
}

// The tracer knows a thread by its id, and Python's own dump by its handle.
Thread holder_now(const GuardRecord& wait, const std::vector<Thread>& threads) {
  Thread now{.id = holder_of(wait).id, .name = holder_of(wait).name};
  for (const Thread& thread : threads) {
    const bool same_handle = thread.id.starts_with("0x") &&
                             std::strtoll(thread.id.c_str(), nullptr, 16) == wait.number("holder_handle");
    if (thread.id != now.id && !same_handle) continue;
    if (now.native_frames.empty()) now.native_frames = thread.native_frames;
    if (now.python_frames.empty()) now.python_frames = thread.python_frames;
  }
  return now;
}

}  // namespace

std::optional<Explanation> explain_waits(const std::vector<GuardRecord>& waits,
                                         const std::vector<Thread>& threads) {
  std::map<std::string, const GuardRecord*> by_waiter;
  for (const GuardRecord& wait : waits) {
    if (wait.stacks.size() == 2 && !awaits_signal(wait)) by_waiter[waiter_of(wait).id] = &wait;
  }
  for (const auto& [waiter, wait] : by_waiter) {
    if (const WaitChain chain = chain_from(wait, by_waiter); is_cycle(chain))
      return explanation_of(FaultKind::deadlock, chain);
  }
  for (const auto& [waiter, wait] : by_waiter) {
    if (is_never_released(*wait, waits)) return explanation_of(FaultKind::deadlock, {wait});
  }
  if (const WaitChain chain = waits_around_unknown_holder(waits); !chain.empty())
    return explanation_of(FaultKind::deadlock, chain);
  for (const auto& [waiter, wait] : by_waiter) {
    if (waiter != wait->text("process")) continue;
    const WaitChain chain = chain_from(wait, by_waiter);
    Explanation explanation = explanation_of(FaultKind::none, chain);
    Thread running = holder_now(*chain.back(), threads);
    if (!by_waiter.contains(running.id) && !(running.native_frames.empty() && running.python_frames.empty()))
      explanation.stacks.push_back({.role = "running", .thread = std::move(running)});
    return explanation;
  }
  return std::nullopt;
}

}  // namespace crashbisect::trial
