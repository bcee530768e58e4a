format: 1
name: checkpoint-save-loop
about: Saves many arrays at once to a mock bucket through tensorstore, again and again.
source: https://github.com/google-research/t5x/issues/366
workload:
  script: save_loop.py
  args: [--arrays, "{arrays}", --saves, "{saves}", --scopes, "{scopes}"]
  timeout: 20s
environment: ../../envs/checkpoint-save-loop.yaml
matrix:
  tensorstore: 0.1.14..0.1.20
  param.arrays: 32
  param.saves: 2
  # As many as a real service account has. About 1 trial in 15 then crashes, and with --amplify most do.
  # For 1 in 80: --set param.arrays=8 --set param.saves=1. For most, with no delays: --set param.scopes=1000
  param.scopes: 3
# No expect: a corrupted heap ends in SIGSEGV or in any of several aborts, so the target is learnt.
bisect:
  good: {tensorstore: 0.1.14}
  bad: {tensorstore: 0.1.18}
# To list the commits of the edge (it clones the repository):
#   --repo tensorstore=https://github.com/google/tensorstore
