format: 1
name: preprocessing-pool
about: Maps a dataset with forked workers that inherit a failure handler, then hands a batch to JAX.
source: https://github.com/huggingface/transformers/issues/14497
workload:
  script: preprocess.py
  args: [--workers, "{workers}", --texts, "{texts}"]
  timeout: 2m
environment: ../../envs/preprocessing-pool.yaml
# Neither of the report's two problems is a crash. With long texts a trial passes, often after "SIGTERM received"
# traces from the workers, until datasets 3.3.2 waits for them. With a short text it ends in a Python error,
# which later jax and numpy word differently.
matrix:
  datasets: [3.3.1, 3.3.2]
  jaxlib: 0.1.75
  numpy: 1.22.4
  param.workers: 4
  param.texts: [long, short]
include:
  - {datasets: 3.3.2, jaxlib: 0.4.12, param.texts: short}
  - {datasets: 3.3.2, jaxlib: 0.4.12, numpy: 1.26.4, param.texts: short}
  - {datasets: 3.3.2, jaxlib: 0.4.12, numpy: 1.26.4, param.texts: long}
  # The report's own release comes last, since the last point is the one that takes the lock as it is.
  - {datasets: 1.15.1, param.texts: long}
  - {datasets: 1.15.1, param.texts: short}
