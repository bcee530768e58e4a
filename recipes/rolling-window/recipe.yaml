format: 1
name: rolling-window
about: Applies a function over a time window per group, on a pandas frame whose index holds strings.
source: https://github.com/pandas-dev/pandas/issues/36727
workload:
  script: rolling_window.py
  timeout: 1m
environment: ../../envs/rolling-window.yaml
# Also from two environments that differ in every package: --good-env good-freeze.txt --bad-env bad-freeze.txt
matrix:
  pandas: 1.0.3..1.1.5
expect:
  signal: SIGSEGV
bisect:
  good: {pandas: 1.0.3}
  bad: {pandas: 1.1.3}
# To list the commits of the edge (it clones the repository):
#   --repo pandas=https://github.com/pandas-dev/pandas
