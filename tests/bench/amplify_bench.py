"""How often real races crash under the setting that `run --amplify` chooses by itself.

Usage: amplify_bench.py [ROUNDS]
"""

import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

from races import ARROW_FLAGS, ARROW_RACE, NUMPY_FLAGS, NUMPY_RACE
from rig import crashbisect

TRIALS = 50
RACES = {
    "tensorstore": "checkpoint-save-loop --set tensorstore=0.1.18 "
    "--set param.scopes=3 --set param.arrays=8 --set param.saves=1",
    "pyarrow": f"{ARROW_FLAGS} -- python arrow_race.py",
    "numpy": f"{NUMPY_FLAGS} -- python numpy_race.py",
}


def amplified_run(folder, arguments):
    """Returns the chosen setting, its share of hits, and the seconds of the whole run."""
    seconds, result = crashbisect(folder, "run", "--amplify", "--jobs", 2, "--trials", TRIALS, *arguments)
    cell = result["cells"][0]  # a point's first cell is that of the chosen setting
    assert cell["trials"] >= TRIALS, cell
    chosen = cell["conditions"]
    setting = chosen.get("delays") or chosen.get("amplifier") or f"{chosen['jobs']} jobs"
    return setting, cell["hits"] / cell["trials"], seconds


def measure(folder, name, rounds):
    runs = [amplified_run(folder, RACES[name].split()) for _ in range(rounds)]
    settings, rates, seconds = zip(*runs)
    print(f"{name}: {statistics.median(rates):.0%} ({min(rates):.0%} to {max(rates):.0%})", end=" ")
    print(f"in {statistics.median(seconds):.0f}s, with {dict(Counter(settings))}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        (Path(temporary) / "arrow_race.py").write_text(ARROW_RACE)
        (Path(temporary) / "numpy_race.py").write_text(NUMPY_RACE)
        for race in RACES:
            measure(Path(temporary), race, int(sys.argv[1]) if len(sys.argv) > 1 else 10)
