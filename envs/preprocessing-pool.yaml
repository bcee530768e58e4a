# Late 2021. conda-forge supplies the old jaxlib, and Abseil as a shared library. The lock holds the packages
# around datasets at that time; as_of is late enough for those that a newer datasets needs.
python: "3.9"
as_of: 2025-03-01
channels: [conda-forge]
conda: [jaxlib, jax, libabseil, numpy, scipy<1.11]
pip: [datasets]
lock: preprocessing-pool.lock
