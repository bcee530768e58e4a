format: 1
name: ordered-callback
about: Runs an ordered JAX host callback sharded over two CPU devices, then on one.
source: https://github.com/jax-ml/jax/issues/25671
workload:
  script: ordered_callback.py
  timeout: 2m
environment: ../../envs/ordered-callback.yaml
matrix:
  jaxlib: 0.4.25..0.5.0
follow: {jax: jaxlib}
expect:
  signal: SIGABRT
  message: "Check failed: on_device_shape"
bisect:
  good: {jaxlib: 0.4.25}
  bad: {jaxlib: 0.4.38}
# To list the commits of the edge (it clones the repository):
#   --repo jaxlib=https://github.com/jax-ml/jax
