format: 1
name: two-locks
about: Reads h5py datasets on one thread while another asks for their size. A deadlock that takes two axes.
source: https://github.com/h5py/h5py/issues/2064
workload:
  script: two_locks.py
  timeout: 10s
environment: ../../envs/two-locks.yaml
matrix:
  python: ["3.7", "3.8", "3.9"]
  h5py: 3.0.0..3.7.0
expect:
  hang: true
bisect:
  good: {python: "3.7", h5py: 3.0.0}
  bad: {python: "3.9", h5py: 3.6.0}
# To list the commits of the edge (it clones the repository):
#   --repo h5py=https://github.com/h5py/h5py
