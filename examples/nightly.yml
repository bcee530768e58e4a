# Runs a crashbisect recipe against the newest releases every night. Copy it to .github/workflows/.
#
# It expects two files in your repository:
#   ci/crash/recipe.yaml    a recipe, as `crashbisect init` drafts it
#   ci/crashbisect-*.whl    the wheel that crashbisect's scripts/wheel makes
name: Crashes with new releases

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  crashbisect:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install ci/crashbisect-*.whl
      # With --strict, an error or a point that can't be tested fails the job, as a crash does.
      # For nightlies, add --extra-index with the project's nightly index.
      - run: crashbisect run ci/crash --set numpy=latest --pre --trials 100 --strict
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: crash-report
          path: crashbisect-results/*/report.*
