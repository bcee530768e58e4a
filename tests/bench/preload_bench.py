"""What an ordered-callback trial takes a worker, with and without preloading."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from rig import BINARY, ROOT, crashbisect

CACHE = Path(os.environ.get("CRASHBISECT_CACHE", Path.home() / ".cache" / "crashbisect"))
ROUNDS = 10


def python_with(jaxlib, folder):
    crashbisect(
        folder, "run", "ordered-callback", "--cache", CACHE, "--set", f"jaxlib={jaxlib}", "--trials", 1
    )
    return next(CACHE.glob(f"envs/*/lib/*/site-packages/jaxlib-{jaxlib}.dist-info")).parents[3] / "bin/python"


def trial(worker, python, preload):
    """Returns the seconds from the request to the answer, and the signal that ended the trial."""
    launch = {
        "argv": [str(python), str(ROOT / "recipes/ordered-callback/ordered_callback.py")],
        "variables": {"PYTHONFAULTHANDLER": "1"},
        "preload": preload,
    }
    start = time.monotonic()
    print(json.dumps(launch), file=worker.stdin, flush=True)
    seen = json.loads(worker.stdout.readline())
    assert not seen.get("reason"), seen["reason"]
    return time.monotonic() - start, seen.get("signal", 0)


if __name__ == "__main__":
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory() as temporary, subprocess.Popen([BINARY, "worker"], **pipes) as worker:
        for jaxlib in ("0.4.25", "0.4.38"):
            python = python_with(jaxlib, Path(temporary))
            rounds = [[trial(worker, python, preload) for preload in ([], ["jax"])] for _ in range(ROUNDS)]
            assert all(plain[1] == forked[1] for plain, forked in rounds)
            plain, forked = (statistics.median(seconds for seconds, _ in side) for side in zip(*rounds))
            print(
                f"jaxlib {jaxlib}: {plain:.3f}s, preloaded {forked:.3f}s ({plain / forked:.1f} times faster)"
            )
