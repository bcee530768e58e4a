// The cells and signatures that stand for a run: reports put them first, and later steps start from them.
#pragma once

#include <string>
#include <vector>

#include "model/summary.h"

namespace crashbisect::inline model {

// A point that hits beside one that doesn't. Either may be null. They point into the record.
struct Sides {
  const Cell* bad = nullptr;
  const Cell* good = nullptr;
};

// The two sides of the answer's edge. Without an edge: the cell with most hits, and the clean cell most like
// it.
Sides sides_of(const RunRecord& record);

// Null if nothing was built for it.
const Lock* lock_of(const Summary& summary, const Cell* cell);
int passes_of(const Cell& cell);
// Whether any of its trials was a hit or clean.
bool has_verdict(const Cell& cell);
// "first bad", "last good" and so on, or empty. Of the cells of one point only the first has a role.
std::string role_of(const Summary& summary, const Cell& cell);
// The conditions that most trials ran under. Reports state them once, and mark the cells that differ.
Conditions usual_conditions(const Summary& summary);

// Whether its trials count as hits.
bool counts_as_target(const SignatureSummary& signature);
// The commonest ending of the bug that has a native stack, else the commonest; null if nothing hit.
const SignatureSummary* leading_signature(const Summary& summary);

// The point's cell with most trials among those without an amplifier; if it has none, its first. May be null.
const Cell* plain_cell(const Summary& summary, const Point& point);

}  // namespace crashbisect::inline model
