// Keeps secrets out of the stored plan, and puts them back to resume it.
#pragma once

#include "base/secrets.h"
#include "model/plan.h"

namespace crashbisect::plan {

// Those of our own variables, and those that the recipe and the command line hold.
SecretMask secrets_of(const Plan& plan);

// Axis values name points in the store, so they stay masked for good; a trial's request unmasks them.
void mask_axis_values(Recipe& recipe, const SecretMask& secrets);

Plan masked_plan(Plan plan, const SecretMask& secrets);
// Throws UserError naming a secret that isn't known any more.
Plan unmasked_plan(Plan plan, const SecretMask& secrets);

}  // namespace crashbisect::plan
