// Drives a stage with nothing but a plan and a history.
#pragma once

#include <functional>
#include <vector>

#include "base/error.h"
#include "engine/stages/stage.h"
#include "observations.h"

namespace crashbisect::engine {

// A bisect of `lib` from 1.0 to 1.15, one trial at a time.
struct StageRig {
  explicit StageRig(int releases = 16) {
    plan.bad = lib_at(releases - 1);
    plan.axes = {{"lib"}};
    for (int minor = 0; minor < releases; ++minor) plan.axes[0].values.push_back(lib_at(minor).at("lib"));
  }

  void record(const TrialSpec& spec, Observation seen) {
    seen.id = history.launch(spec);
    seen.traced = spec.conditions.traced;
    const TrialRecord trial{.spec = spec, .observation = seen};
    history.record(trial, event_of(trial));
  }

  // Gives the stage every trial that it asks for, until it is complete or asks for a lookup.
  Conclusion play(const Stage& stage, const std::function<Observation(const TrialSpec&)>& world) {
    for (;;) {
      Conclusion conclusion = stage({plan, history});
      if (conclusion.chosen_amplifier) history.amplifier = conclusion.chosen_amplifier;
      if (!conclusion.batch || conclusion.lookup) return conclusion;
      invariant(!conclusion.batch->trials.empty() && history.finished() < 50000, "the stage makes progress");
      for (const TrialSpec& spec : conclusion.batch->trials) record(spec, world(spec));
    }
  }

  Plan plan{.settings = {.mode = Mode::bisect}, .good = lib_at(0), .bad = lib_at(15)};
  TrialHistory history{{}};
};

inline int minor_of(const TrialSpec& spec, const AxisId& axis = "lib") {
  return std::stoi(spec.point.at(axis).substr(2));
}

inline std::vector<NoteKind> kinds_of(const std::vector<Note>& notes) {
  std::vector<NoteKind> kinds;
  for (const Note& note : notes) kinds.push_back(note.kind);
  return kinds;
}

}  // namespace crashbisect::engine
