format: 1
name: import-order
about: Imports scipy, then torch. A crash that takes a release of each at once.
source: https://github.com/scipy/scipy/issues/11237
workload:
  script: import_order.py
  args: [scipy.signal, torch]
  timeout: 1m
environment: ../../envs/import-order.yaml
# Each torch wheel is a download of over half a gigabyte, and the search builds about ten environments.
matrix:
  scipy: 1.3.2..1.4.1
  torch: [1.0.1, 1.1.0, 1.3.1]
expect:
  signal: SIGSEGV
bisect:
  good: {scipy: 1.3.2, torch: 1.0.1}
  bad: {scipy: 1.4.0, torch: 1.3.1}
