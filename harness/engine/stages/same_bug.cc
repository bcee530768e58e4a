#include "engine/stages/same_bug.h"

#include <algorithm>

#include "crash/signature.h"

namespace crashbisect::engine {

SameBug::SameBug(const std::vector<const Event*>& hits) {
  const Event* commonest = *std::ranges::max_element(hits, {}, [&](const Event* event) {
    return std::ranges::count(hits, event->signature, &Event::signature);
  });
  add(*commonest);
  for (const Event* event : hits) {
    if (!event->family.empty() && event->family == commonest->family) add(*event);
  }
  varied_ = endings_.size() > 1;
}

void SameBug::add(const Event& event) {
  if (std::ranges::count(endings_, event.signature, &Event::signature) == 0) endings_.push_back(&event);
}

bool SameBug::matches(const Event& event) const {
  return std::ranges::any_of(endings_, [&](const Event* known) {
    // A corrupted heap has more endings than a few trials show, but they come from the same libraries.
    const bool is_kin =
        varied_ && event.family == known->family && !event.module.empty() && event.module == known->module;
    return event.signature == known->signature || is_kin;
  });
}

bool SameBug::matches_after_move(const Event& event) const {
  return matches(event) || std::ranges::any_of(endings_, [&](const Event* known) {
           return event.kind == known->kind && event.signal == known->signal &&
                  event.exception == known->exception && event.module == known->module &&
                  crash::stable_message(event.message) == crash::stable_message(known->message);
         });
}

}  // namespace crashbisect::engine
