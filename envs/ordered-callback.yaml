# jaxlib before 0.4.26 declares no cap but breaks on numpy 2.
python: "3.11"
as_of: 2025-02-01
pip: [jaxlib, jax, numpy<2]
