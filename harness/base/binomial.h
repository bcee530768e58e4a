// The binomial distribution: independent trials that each succeed with the same probability.
#pragma once

namespace crashbisect::inline base {

// The probability of `count` or more successes in `trials`, if each succeeds with probability `rate`.
double binomial_at_least(int count, int trials, double rate);

// The lower and upper ends of the exact (Clopper-Pearson) interval for the rate, given `count` successes in
// `trials`. The true rate lies beyond each end with a probability of at most `risk`.
double binomial_lower_bound(int count, int trials, double risk);
double binomial_upper_bound(int count, int trials, double risk);

}  // namespace crashbisect::inline base
