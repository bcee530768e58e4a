"""What the benchmarks of the whole program share."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("CRASHBISECT", str(ROOT / "build" / "crashbisect"))
PYTHON = str(Path(sys.executable).resolve())

sys.path.insert(0, str(ROOT / "tests" / "e2e"))
from wheels import SEGFAULT, build_wheel  # noqa: E402

__all__ = ["BINARY", "PYTHON", "ROOT", "SEGFAULT", "build_wheel", "crashbisect", "timed"]


def timed(command, **options):
    """Returns the wall seconds of a command, and what it printed."""
    start = time.monotonic()
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode in (0, 1), done.stderr
    return time.monotonic() - start, done.stdout


def crashbisect(folder, *arguments):
    """Returns the wall seconds of a run or a bisect, and its JSON."""
    command, *rest = arguments
    seconds, output = timed([BINARY, command, "--json", "--results", folder / "results", *rest], cwd=folder)
    return seconds, json.loads(output)
