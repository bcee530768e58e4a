"""Mean trials to a confidence of 0.99: `bisect --quick` beside git_bayesect, on simulated releases.

Usage: uv run --no-project --with git_bayesect==1.2 tests/bench/trials_bench.py build/tests/stages_bench

Good releases never crash, bad ones crash at one rate, and the first bad one is spread evenly. Both tools
run one trial at a time, know neither rate, and stop by their own rule. git_bayesect has its default priors.
"""

import argparse
import random
import statistics
import subprocess
from pathlib import Path

from git_bayesect import Bisector

CONFIDENCE = 0.99
SIZES = (16, 128)
PERCENT_RATES = (100, 50, 10, 2)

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


def our_results(program: Path) -> dict[tuple[int, int], Result]:
    output = subprocess.run([program.resolve()], check=True, stdout=subprocess.PIPE, text=True).stdout
    rows = [line.split() for line in output.splitlines()]
    return {(int(size), int(percent)): (float(trials), float(wrong)) for size, percent, trials, wrong in rows}


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("program", type=Path, help="the built stages_bench")
    parser.add_argument("--searches", type=int, default=127, help="git_bayesect's searches in each cell")
    arguments = parser.parse_args()
    seeds = range(arguments.searches)
    ours = our_results(arguments.program)

    print("Mean trials (wrong answers)\n")
    print_row("releases", "rate", "git_bayesect", "crashbisect --quick", "ratio")
    print_row(*["--:"] * 5)
    ratios = []
    for size in SIZES:
        for percent in PERCENT_RATES:
            theirs = bayesect_result([step_rates(size, percent / 100, seed) for seed in seeds])
            ratios.append(ours[size, percent][0] / theirs[0])
            cells = [f"{trials:.1f} ({wrong:.1%})" for trials, wrong in (theirs, ours[size, percent])]
            print_row(size, percent / 100, *cells, f"{ratios[-1]:.2f}")
    print_row("", "geometric mean", "", "", f"{statistics.geometric_mean(ratios):.3f}")


if __name__ == "__main__":
    main()
