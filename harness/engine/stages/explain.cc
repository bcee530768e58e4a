#include "engine/stages/edge.h"
#include "engine/stages/stages.h"

namespace crashbisect::engine {

Conclusion explain(const StageInput& input) {
  return {.rules = {follow_up_rule(input.plan)}, .conditions = input.conditions()};
}

}  // namespace crashbisect::engine
