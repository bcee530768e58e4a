"""What crashbisect adds to a trial, and how it behaves in long runs and long histories."""

import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from rig import BINARY, PYTHON, ROOT, SEGFAULT, build_wheel, crashbisect, timed

EMPTY_TRIAL = [PYTHON, "-S", "-c", "pass"]


def median_of(rounds, *measures):
    """Takes the measures in turns, so that all meet the same load."""
    samples = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples)]


def beside_xargs(folder):
    def ours(jobs):
        return lambda: crashbisect(folder, "run", "--trials", 1000, "--jobs", jobs, "--", *EMPTY_TRIAL)[0]

    xargs, two = median_of(
        10, lambda: timed(["xargs", "-P2", "-n1", *EMPTY_TRIAL], input="x\n" * 1000)[0], ours(2)
    )
    one = ours(1)()
    print(
        f"1,000 trials: xargs -P2 {xargs:.2f}s, 2 jobs {two:.2f}s ({two / xargs:.2f} times), "
        f"1 job {one:.2f}s ({one / two:.2f} times 2 jobs)"
    )


def cached_environment(folder):
    """The time that each further cached environment adds to a run."""
    for minor in range(11):
        build_wheel(folder / "wheels", "benchlib", f"1.{minor}", requires=["numpy"])

    (folder / "recipe.yaml").write_text("{format: 1, name: cached, workload: {code: pass}}")
    flags = ["--cache", "cache", "--find-links", "wheels", "--with", "benchlib", "--jobs", 1]

    def run(versions, trials, workload):
        matrix = ["--set", f"benchlib={versions}", "--trials", trials]
        return lambda: crashbisect(folder, "run", *flags, *matrix, *workload)[0]

    for name, workload in (("recipe", ["recipe.yaml"]), ("command", ["--", "true"])):
        run("1.0..1.10", 1, workload)()
        eleven, one = median_of(5, run("1.0..1.10", 1, workload), run("1.10", 11, workload))
        print(f"a cached environment for a {name}: {(eleven - one) / 10 * 1000:.0f} ms")


def watched(folder, *arguments):
    """Returns a command's JSON, its seconds, and the peak memory in MB of crashbisect's main process."""
    start = time.monotonic()
    peak = 0
    with open(folder / "out.json", "w") as output:
        process = subprocess.Popen(
            [BINARY, *map(str, arguments)], cwd=folder, stdout=output, stderr=subprocess.DEVNULL
        )
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max(peak, int(status.partition("VmHWM:")[2].partition("kB")[0] or 0))
            time.sleep(0.02)
    return json.loads((folder / "out.json").read_text()), time.monotonic() - start, peak / 1024


def long_run(folder):
    for trials in (3000, 30000):
        result, seconds, peak = watched(
            folder, "run", "--json", "--trials", trials, "--jobs", 2, "--", "true"
        )
        print(f"{result['trials']} trials: {trials / seconds:.0f} a second, {peak:.0f} MB")


def long_history(folder, commits):
    repository = folder / f"history-{commits}"
    timed(["git", "init", "-b", "main", repository])
    stream = ""
    for number in range(commits):
        code = f"# {number}\n{SEGFAULT if number >= commits * 2 // 3 else ''}\n"
        stream += (
            f"commit refs/heads/main\ncommitter bench <bench@example.invalid> {number} +0000\ndata 1\nx\n"
        )
        stream += f"M 644 inline lib.py\ndata {len(code)}\n{code}\n"
    timed(["git", "fast-import"], cwd=repository, input=stream)
    build = "from wheels import *; import sys; build_wheel(sys.argv[1], 'lib', '1.0', open('lib.py').read())"
    recipe = {
        "format": 1,
        "name": "history",
        "workload": {"code": "import lib"},
        "environment": {"no_index": True},
        "repos": {
            "lib": {
                "path": str(repository),
                "build": ["env", f"PYTHONPATH={ROOT}/tests/e2e", PYTHON, "-c", build, "{out}"],
            }
        },
        "bisect": {"good": {"commit.lib": f"main~{commits - 1}"}, "bad": {"commit.lib": "main"}},
    }
    (folder / "history.yaml").write_text(json.dumps(recipe))
    result, seconds, peak = watched(folder, "bisect", "history.yaml", "--json", "--cache", f"cache-{commits}")
    per_point = seconds / len(result["cells"])
    print(
        f"{commits} commits: {result['answer']['status']} in {result['trials']} trials, "
        f"{per_point:.2f}s a point, {peak:.0f} MB"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for benchmark in (beside_xargs, cached_environment, long_run):
            benchmark(Path(temporary))
        for length in (100, 10000):
            long_history(Path(temporary), length)
