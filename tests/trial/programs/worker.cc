// The worker alone, started as the real binary's is: `trial_worker worker [ARGUMENTS]`.
#include "trial/executor/executor.h"

int main(int argc, char** argv) { return crashbisect::trial::worker_main({argv + 2, argv + argc}); }
