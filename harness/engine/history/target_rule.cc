#include "engine/history/target_rule.h"

#include <algorithm>

#include "crash/target.h"

namespace crashbisect {
namespace {

bool within_aim(const Row& row, const Aim& aim) {
  return !aim.conditions || row.probe.conditions == *aim.conditions;
}

// Visits each face that counts at `row`, with its number of trials.
template <typename Visit>
void each_counted_face(const Ledger& ledger, const Row& row, const Visit& visit) {
  for (const auto& [index, count] : row.faces) {
    const Face& face = ledger.faces()[index];
    if (count.trials > 0 && (!face.tentative || row.hang_confirmed)) visit(index, face, count);
  }
}

// The bad end; in a window whose bad end hasn't crashed, the point that crashed most.
const Point& learning_point(const Ledger& ledger, const Aim& aim) {
  const Point* best = &aim.bad;
  if (!aim.window) return *best;
  int most = 0;
  for (const Row& row : ledger.rows()) {
    if (!within_aim(row, aim)) continue;
    int crashes = 0;
    each_counted_face(ledger, row, [&](int, const Face& face, const FaceCount& count) {
      if (is_fatal(face.event)) crashes += count.trials;
    });
    if (crashes > 0 && row.probe.point == aim.bad) return aim.bad;
    if (crashes > most) std::tie(most, best) = std::pair(crashes, &row.probe.point);
  }
  return *best;
}

std::map<std::string, Match> learn_signatures(const Ledger& ledger, const Aim& aim) {
  const Point& bad = learning_point(ledger, aim);
  std::map<std::string, SignatureCount> counts;
  EndTrials ends;
  for (const Row& row : ledger.rows()) {
    if (!within_aim(row, aim)) continue;
    const bool at_bad = row.probe.point == bad;
    const bool at_good = !at_bad && row.probe.point == aim.good;
    each_counted_face(ledger, row, [&](int, const Face& face, const FaceCount& count) {
      if (at_bad || at_good) (at_bad ? ends.bad : ends.good) += count.trials;
      if (!is_fatal(face.event)) return;
      SignatureCount& seen = counts[face.event.signature];
      seen.event = &face.event;
      (at_bad ? seen.at_bad_end : at_good ? seen.at_good_end : seen.elsewhere) += count.trials;
    });
  }
  std::vector<SignatureCount> seen;
  for (const auto& [signature, count] : counts) seen.push_back(count);
  return learn_target(seen, ends);
}

// Tracing changes what a signature is made of, so across conditions only the signal, message and family
// can be compared.
Match match_by_likeness(const Event& event, const std::vector<const Event*>& targets) {
  Match best = Match::other;
  for (const Event* target : targets) {
    if (event.kind != target->kind) continue;
    if (event.signal == target->signal && event.message == target->message) return Match::target;
    if (!event.family.empty() && event.family == target->family) best = Match::provisional;
  }
  return best;
}

std::vector<Match> learnt_matches(const Ledger& ledger, const Aim& aim) {
  const std::map<std::string, Match> learnt = learn_signatures(ledger, aim);
  std::vector<const Event*> targets;
  for (const Face& face : ledger.faces()) {
    const auto match = learnt.find(face.event.signature);
    if (match != learnt.end() && match->second == Match::target) targets.push_back(&face.event);
  }
  std::vector<Match> matches;
  for (const Face& face : ledger.faces()) {
    const auto match = learnt.find(face.event.signature);
    matches.push_back(match != learnt.end() ? match->second : match_by_likeness(face.event, targets));
  }
  return matches;
}

}  // namespace

bool is_fatal(const Event& event) { return event.kind == Outcome::crash || event.kind == Outcome::hang; }

Verdicts judge_faces(const Ledger& ledger, const Aim& aim) {
  Verdicts verdicts;
  if (aim.kind == Aim::Kind::learnt) {
    verdicts.matches = learnt_matches(ledger, aim);
  } else {
    for (const Face& face : ledger.faces()) {
      const bool hit = aim.kind == Aim::Kind::expected ? face.expected : is_fatal(face.event);
      verdicts.matches.push_back(hit ? Match::target : Match::other);
    }
  }
  bool with_accelerator = false;
  bool without = false;
  for (size_t i = 0; i < verdicts.matches.size(); ++i) {
    if (verdicts.matches[i] == Match::target)
      (ledger.faces()[i].fell_back ? without : with_accelerator) = true;
  }
  verdicts.needs_accelerator = with_accelerator && !without;
  return verdicts;
}

std::optional<Outcome> outcome_at(const Row& row, const Face& face, const Verdicts& verdicts) {
  if (face.tentative && !row.hang_confirmed) return std::nullopt;
  if (face.event.kind == Outcome::pass && face.fell_back && verdicts.needs_accelerator)
    return Outcome::unsupported;
  return face.event.kind;
}

RowCount count_row(const Ledger& ledger, const Row& row, const Verdicts& verdicts) {
  RowCount total;
  int impossible = 0;
  const std::string* ending = nullptr;
  each_counted_face(ledger, row, [&](int index, const Face& face, const FaceCount& count) {
    const Outcome outcome = *outcome_at(row, face, verdicts);
    total.trials += count.trials;
    if (verdicts.matches[index] == Match::target) total.target += count.trials;
    if (verdicts.matches[index] == Match::provisional) total.provisional += count.trials;
    if (verdicts.matches[index] != Match::other) {
      total.varied = total.varied || (ending != nullptr && *ending != face.event.signature);
      ending = &face.event.signature;
    } else if (is_fatal(face.event)) {
      total.other_crashes += count.trials;
    }
    if (outcome == Outcome::unbuildable || outcome == Outcome::unsupported) impossible += count.trials;
    if (outcome == Outcome::pass) {
      total.clean += count.trials;
      total.crowded += count.crowded;
    }
  });
  total.untestable = impossible > 0 && total.clean + total.hits() == 0;
  return total;
}

RowCount count_probe(const Ledger& ledger, const Probe& probe, const Verdicts& verdicts) {
  const Row* row = ledger.find(probe);
  return row != nullptr ? count_row(ledger, *row, verdicts) : RowCount{};
}

}  // namespace crashbisect
