"""Mean trials to a confidence of 0.99: crashbisect's search beside git_bayesect's, on simulated releases.

Usage: uv run --no-project --with git_bayesect==1.2 tests/bench/trials_bench.py build/tests/search_bench

Good releases never crash, bad ones crash at one rate, and the first bad one is spread evenly. Both tools
run one trial at a time, know neither rate, and stop by their own rule. git_bayesect has its default priors.
"""

import argparse
import json
import random
import statistics
import subprocess
from pathlib import Path

from git_bayesect import Bisector

CONFIDENCE = 0.99
SIZES = (16, 128)
PERCENT_RATES = (100, 50, 10, 2)
# In hundredths: the default, and one that shows what the default's guard against a faint start costs.
FAINT_RATES = (5, 20)

Result = tuple[float, float]  # mean trials, and the share of wrong answers


def bayesect_search(rates: list[float], seed: int) -> tuple[int, int]:
    """Returns the trials spent and the release blamed. git_bayesect counts releases from the newest."""
    rng = random.Random(seed)
    newest_first = rates[::-1]
    bisector = Bisector([1.0] * len(rates))
    while bisector.distribution.max() < CONFIDENCE:
        index = bisector.select()
        bisector.record(index, rng.random() < newest_first[index])
    return bisector.num_total_observations, len(rates) - 1 - int(bisector.distribution.argmax())


def bayesect_result(worlds: list[list[float]]) -> Result:
    trials = 0
    wrong = 0
    for seed, rates in enumerate(worlds):
        spent, blamed = bayesect_search(rates, seed)
        trials += spent
        wrong += blamed != rates.count(0)
    return trials / len(worlds), wrong / len(worlds)


def step_rates(size: int, rate: float, seed: int) -> list[float]:
    edge = 1 + seed * 37 % (size - 1)
    return [rate if index >= edge else 0 for index in range(size)]


def faint_start_rates(seed: int) -> list[float]:
    return [0.5 if index >= 8 + seed % 5 else 0.05 if index >= 2 + seed % 6 else 0 for index in range(16)]


def our_results(program: Path) -> dict[str, Result]:
    command = [str(program.resolve()), "--benchmark_filter=Trials|FaintStart", "--benchmark_format=json"]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return {
        entry["name"].split("/iterations")[0]: (entry["trials"], entry["wrong"])
        for entry in json.loads(output)["benchmarks"]
    }


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def compare(size: int, rate: str, theirs: Result, ours: list[Result]) -> list[float]:
    ratios = [trials / theirs[0] for trials, _ in ours]
    cells = [f"{trials:.1f} ({wrong:.1%})" for trials, wrong in (theirs, *ours)]
    print_row(size, rate, *cells, *(f"{ratio:.2f}" for ratio in ratios))
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("program", type=Path, help="the built search_bench")
    parser.add_argument("--searches", type=int, default=127, help="git_bayesect's searches in each cell")
    arguments = parser.parse_args()
    seeds = range(arguments.searches)
    ours = our_results(arguments.program)

    print("Mean trials (wrong answers)\n")
    names = [f"faint rate {faint / 100}" for faint in FAINT_RATES]
    print_row("releases", "rate", "git_bayesect", *names, *(f"ratio, {name}" for name in names))
    print_row(*["---"] * (3 + 2 * len(names)))
    ratios = []
    for size in SIZES:
        for percent in PERCENT_RATES:
            theirs = bayesect_result([step_rates(size, percent / 100, seed) for seed in seeds])
            cell = [ours[f"Trials/{size}/{percent}/{faint}"] for faint in FAINT_RATES]
            ratios.append(compare(size, f"{percent / 100:g}", theirs, cell))
    means = [f"{statistics.geometric_mean(column):.2f}" for column in zip(*ratios, strict=True)]
    print_row("", "geometric mean", *[""] * (1 + len(names)), *means)
    theirs = bayesect_result([faint_start_rates(seed) for seed in seeds])
    compare(16, "0.05, then 0.5", theirs, [ours[f"FaintStart/{faint}"] for faint in FAINT_RATES])


if __name__ == "__main__":
    main()
