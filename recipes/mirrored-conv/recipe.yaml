format: 1
name: mirrored-conv
about: Runs a fused 1x1 convolution under MirroredStrategy on two logical CPUs. Crashes only on AVX-512.
source: https://github.com/tensorflow/tensorflow/issues/57749
workload:
  script: mirrored_conv.py
  timeout: 3m
environment: ../../envs/mirrored-conv.yaml
# Matched to the report by its symptom. The fault is in oneDNN, which 2.9 turned on by default: to look at the
# releases before it, --set env.TF_ENABLE_ONEDNN_OPTS=unset,1
matrix:
  tensorflow-cpu: 2.8.1..2.11.0
expect:
  signal: SIGFPE
bisect:
  good: {tensorflow-cpu: 2.8.1}
  bad: {tensorflow-cpu: 2.10.0}
# To list the commits of the edge (it clones the repository):
#   --repo tensorflow-cpu=https://github.com/tensorflow/tensorflow
