format: 1
name: sharded-prefetch
about: Feeds a JAX pmap step from a device_put_sharded prefetch queue while profiles start and stop.
source: https://github.com/google-research/vision_transformer/issues/174
workload:
  script: prefetch.py
  args: [--devices, "{devices}", --depth, "{depth}", --profile, "{profile}"]
  timeout: 2m
environment: ../../envs/jax-conda.yaml
# The report had jaxlib 0.3.2 on one V100 without libcupti, and its cause was never found.
matrix:
  python: "3.10"
  jaxlib: [0.3.15, 0.4.3, 0.4.23]
  param.devices: [8, 1]
  param.depth: 2
  param.profile: traces  # or none
include:
  - {python: "3.9", jaxlib: 0.1.75}
  - {python: "3.12", jaxlib: 0.4.38}
  - {python: "3.12", jaxlib: 0.10.2}
