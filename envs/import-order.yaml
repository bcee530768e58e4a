# The start of 2020.
python: "3.7"
as_of: 2020-02-01
pip: [scipy, torch, numpy<1.19]
