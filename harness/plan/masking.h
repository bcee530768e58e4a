// What a command needs from the Redactor in order to run a plan.
#pragma once

#include <utility>

#include "model/redactor.h"

namespace crashbisect::plan {

// Those of `known`, of our own variables, of the plan and of the job's sources.
inline SecretMask secrets_of(const Plan& plan, SecretMask known = SecretMask()) {
  return Redactor::for_plan(plan, std::move(known)).secrets();
}

// Throws UserError naming a secret that isn't known any more.
inline Plan unmasked_plan(Plan plan, const SecretMask& secrets) {
  return Redactor(secrets).restored(std::move(plan));
}

}  // namespace crashbisect::plan
