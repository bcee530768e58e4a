format: 1
name: mirrored-strategy
about: Runs TensorFlow training steps under MirroredStrategy, by device count, user and locked-memory limit.
source: https://github.com/tensorflow/models/issues/8940
workload:
  script: train_step.py
  args: [--devices, "{devices}", --all-reduce, "{all_reduce}"]
  timeout: 3m
environment: ../../envs/mirrored-strategy.yaml
# The report crashed with 2.2.0 on 8 GPUs, but not on one and not as root; its cause was never found. Each
# release runs as the report did, and 2.2.0 also with one thing changed at a time. On GPUs, try NCCL's
# variables too: --set env.NCCL_P2P_DISABLE=unset,1
matrix:
  python: "3.8"
  tensorflow: [2.2.0, 2.8.4, 2.13.1]
  param.devices: 8
  param.all_reduce: default
  user: nobody
  limit.memlock: 64K
include:
  - {tensorflow: 2.2.0, param.devices: 1}
  - {tensorflow: 2.2.0, param.all_reduce: hierarchical}
  - {tensorflow: 2.2.0, user: root}
  - {tensorflow: 2.2.0, limit.memlock: 8M}
  - {tensorflow: 2.2.0, limit.memlock: unlimited}
  - {python: "3.11", tensorflow: 2.20.0}
