format: 1
name: partitioned-compile
about: Compiles and runs a model-parallel JAX training step of a small GPT-Neo-shaped model.
source: https://github.com/huggingface/transformers/issues/12771
workload:
  script: model_parallel.py
  args: [--model-parallel, "{model_parallel}"]
  timeout: 3m
environment: ../../envs/jax-conda.yaml
# The report had jaxlib 0.1.68 on a TPU. The releases of its time cannot partition on a CPU, so the matrix
# starts later. partitioned-compile-rank reaches the report's failed check by another way.
matrix:
  python: "3.10"
  jaxlib: [0.3.15, 0.4.3, 0.4.23]
  param.model_parallel: [8, 2]
include:
  - {python: "3.12", jaxlib: 0.10.2}
