format: 1
name: partitioned-compile-rank
about: Hands XLA's partitioner a tile assignment of lower rank than its operand.
source: https://github.com/huggingface/transformers/issues/12771
stand_in: A sharding written to fail the same check as the report's TPU compile. It is not shown to be the same bug.
workload:
  script: partitioner_rank.py
  args: [--tiling, "{tiling}"]
  timeout: 1m
environment: ../../envs/jax-conda.yaml
# Later releases refuse this sharding with a Python exception: an error, not a pass.
matrix:
  jaxlib: [0.3.15, 0.4.3, 0.4.23]
  param.tiling: [low-rank, matching]
expect:
  signal: SIGABRT
  message: "Check failed: n < sizes_size"
