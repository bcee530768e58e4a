"""What the private view of the files costs: for each trial, and for a job that reads or writes many files."""

import statistics
import tempfile
from pathlib import Path

from rig import BINARY, PYTHON, ROOT, timed

# A virtual machine's speed changes from second to second, so the rounds are many and short.
ROUNDS = 15
WITHOUT_NAMESPACES = [PYTHON, ROOT / "tests" / "e2e" / "like_docker.py"]
READ = "import glob\nfor name in glob.glob('data/0??/*'): open(name, 'rb').read()"
# Each job with its number of trials.
JOBS = {
    "`true`": (["true"], 30),
    "an empty Python": ([PYTHON, "-S", "-c", "pass"], 10),
    "append to a log, rename 20 GB": (["sh", "-c", "echo x >>log; mv checkpoint old; mv old checkpoint"], 10),
    "list and read 10,000 files": ([PYTHON, "-S", "-c", READ], 5),
    "the same after writing a log": ([PYTHON, "-S", "-c", f"open('log', 'a').write('x')\n{READ}"], 5),
    "write and delete 1,000 files": (
        [PYTHON, "-S", "-c", "import os\nfor n in range(1000): open(f'{n}', 'w').close(); os.unlink(f'{n}')"],
        1,
    ),
}


def make_project(folder):
    """100,000 files, of which the 10,000 that are read have 4 KB each, and a sparse one of 20 GB."""
    for number in range(1000):
        (folder / f"data/{number:03}").mkdir(parents=True)
        for name in range(100):
            (folder / f"data/{number:03}/{name}").write_bytes(bytes(4096 if number < 100 else 0))
    with open(folder / "checkpoint", "wb") as checkpoint:
        checkpoint.truncate(20 << 30)


def milliseconds_per_trial(folder, launcher, flags, job, trials):
    """With all that a worker does between two trials, and without the start of the run."""

    def seconds(count):
        places = ["--results", folder.parent / "results", "--cache", folder.parent / "cache"]
        return timed([*launcher, BINARY, "run", *places, *flags, "--trials", count, "--", *job], cwd=folder)[
            0
        ]

    return (seconds(1 + trials) - seconds(1)) / trials * 1000


def main(folder):
    make_project(folder)
    ways = [([], ["--in-place", "--network"]), ([], []), (WITHOUT_NAMESPACES, [])]
    print("| job | in place | private view | with namespaces denied |\n|---|--:|--:|--:|")
    for name, (job, trials) in JOBS.items():
        # The ways take turns, so that all meet the same load.
        rounds = [[milliseconds_per_trial(folder, *way, job, trials) for way in ways] for _ in range(ROUNDS)]
        plain, *private = (statistics.mean(column) for column in zip(*rounds))
        added = [f"{time - plain:+.1f} ms ({time / plain - 1:+.0%})" for time in private]
        print(f"| {name} | {plain:.1f} ms | {' | '.join(added)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        (Path(temporary) / "project").mkdir()
        main(Path(temporary) / "project")
