# jaxlib before 0.4 is gone from the Python index, so it comes from conda-forge. jax is left to the solver:
# the two packages' own bounds keep them together.
python: "3.10"
as_of: 2026-12-01
channels: [conda-forge]
conda:
  - jaxlib
  - jax
  # The old releases declare no caps but break on newer numpy and scipy. The upper ranges are for the
  # recent ones on Python 3.12: an old jaxlib or Python 3.10 rules them out.
  - numpy <1.24|>=2.1
  - scipy <1.11|>=1.16
