"""Runs one side's workload again and again, as SIDE/trial.json says, and counts how the trials end.

Usage: loop.py SIDE TRIALS [ENVIRONMENT]. reproduce.sh calls it. The logs of trials that didn't pass are kept
under logs/. It runs on Python 3.6 and later.
"""

import collections
import contextlib
import fnmatch
import getpass
import json
import os
import re
import resource
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Dict, List, Optional, Tuple

HERE = Path(__file__).resolve().parent
WORKLOAD = HERE / "workload"
CRASH_SIGNALS = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE", "SIGTRAP", "SIGSYS")
# What is left to see of a crash in a child process, whose parent exits with a code of its own.
CRASH_IN_LOG = re.compile(r"Fatal Python error|ERROR: \w+Sanitizer|" + "|".join(CRASH_SIGNALS))


def local(word: str) -> str:
    """Puts this user's home and name into a path that lost the reporter's."""
    if word.startswith(("/", "~")) and "USER" in word:
        word = word.replace("USER", getpass.getuser())
    return os.path.expanduser(word)


class Side:
    def __init__(self, name: str, prefix: Optional[str]) -> None:
        self.name = name
        self.prefix = prefix
        self.spec = json.loads((HERE / name / "trial.json").read_text(encoding="utf-8"))
        self.delay_library = ""

    def build_delays(self, scratch: Path) -> None:
        """Builds the library that makes the race frequent, or says why the trials go without it."""
        if not self.spec["delays"] or os.environ.get("NO_DELAYS"):
            return
        library = str(scratch / "delays.so")
        compiler = shlex.split(os.environ.get("CC") or "cc")
        options = ["-O2", "-shared", "-fPIC", "-fno-builtin", "-o", library, str(HERE / "delays.c"), "-ldl"]
        if not compiler or not shutil.which(compiler[0]):
            obstacle = "there is no C compiler (install cc, or set CC)"
        elif re.search("[ :]", library) or os.statvfs(str(scratch)).f_flag & os.ST_NOEXEC:
            obstacle = "no library can be loaded from the temporary folder (set TMPDIR)"
        elif subprocess.run(compiler + options).returncode != 0:
            obstacle = "delays.c did not compile"
        else:
            self.delay_library = library
            return
        print(f"Running without delays, so the crash may be far rarer: {obstacle}.", file=sys.stderr)

    def delay_variables(self, variables: Dict[str, str], seed: int) -> Dict[str, str]:
        if not self.delay_library:
            return {}
        return {
            "LD_PRELOAD": f"{self.delay_library}:{variables.get('LD_PRELOAD', '')}".rstrip(":"),
            "ASAN_OPTIONS": f"verify_asan_link_order=0:{variables.get('ASAN_OPTIONS', '')}",
            "CRASHBISECT_DELAYS": self.spec["delays"],
            "CRASHBISECT_DELAY_SEED": str(seed),
        }

    def variables(self, scratch: Path) -> Dict[str, str]:
        inherited = {
            name for pattern in self.spec["inherited"] for name in fnmatch.filter(os.environ, pattern)
        }
        result = {name: os.environ[name] for name in inherited}
        if self.spec["private_home"]:
            result.update(HOME=str(scratch), TMPDIR=str(scratch))
        if self.prefix:
            result["PATH"] = os.pathsep.join([self.prefix + "/bin", result.get("PATH", os.defpath)])
        return {k: v for k, v in result.items() if k not in self.spec["unset"]}

    def working_folder(self, own: Path) -> str:
        """The reporter's checkout if it is here too, else the best stand-in for it."""
        checkout = local(self.spec["cwd"])
        if os.path.isdir(checkout):
            return checkout
        only_packed = self.spec["packed_script"] and not os.path.exists(self.spec["packed_script"])
        return str(own) if not checkout or only_packed else os.getcwd()

    def fill_folder(self, folder: Path) -> None:
        if WORKLOAD.is_dir():
            shutil.copytree(str(WORKLOAD), str(folder))
        folder.mkdir(exist_ok=True)
        for named in self.spec["inputs"]:
            path = Path(local(named))
            (folder / path.name).symlink_to(path if path.exists() else Path.cwd() / path.name)

    def set_limits(self) -> None:
        for name, value in self.spec["limits"].items():
            resource.setrlimit(getattr(resource, "RLIMIT_" + name.upper()), (value, value))

    def is_hit(self, kind: str, log: str) -> bool:
        hits = self.spec["hits"] or [{"kind": "crash"}, {"kind": "hang"}]
        if kind == "expected" or (kind == "error" and (self.spec["exit_codes"] or self.spec["output"])):
            return kind == "expected"
        return any(hit["kind"] == kind and (kind != "error" or hit["exception"] in log) for hit in hits)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Trial:
    def __init__(self, side: Side, number: int, scratch: Path) -> None:
        self.spec = side.spec
        self.root = scratch / str(number)
        self.log = HERE / "logs" / f"{side.name}-{number}.log"
        folder, port = self.root / "trial", str(free_port())
        self.root.mkdir()
        side.fill_folder(folder)

        def expand(word: str) -> str:
            return local(word).replace("@TRIAL_DIR@", str(folder)).replace("@PORT@", port)

        variables = side.variables(self.root)
        variables.update({name: expand(value) for name, value in self.spec["variables"].items()})
        cwd = side.working_folder(folder)
        for step in ("setup", "reset") if number == 1 else ("reset",):
            if self.spec[step]:
                subprocess.run([expand(word) for word in self.spec[step]], cwd=cwd, env=variables, check=True)
        variables.update(side.delay_variables(variables, number))
        command = [expand(word) for word in self.spec["command"]]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                cwd=cwd,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=side.set_limits,
            )
        self.started = time.monotonic()

    def ending(self) -> Optional[Tuple[str, str]]:
        """The kind of ending and its name, or None while the trial runs."""
        ending = self.command_ending()
        if ending and self.is_expected():
            return "expected", f"exit {self.process.poll()}" if ending[0] == "pass" else ending[1]
        pattern = self.spec["child_crash"]
        if ending and ending[0] != "crash" and pattern and re.search(pattern, self.output()):
            return "crash", "crash in a child"
        return ending

    def is_expected(self) -> bool:
        """Whether it has the exit code and the output that the reporter looked for, if they named any."""
        codes, pattern = self.spec["exit_codes"], self.spec["output"]
        code = self.process.poll() or 0
        if codes and (code if code >= 0 else 128 - code) not in codes:
            return False
        return bool(re.search(pattern, self.output(), re.MULTILINE) if pattern else codes)

    def command_ending(self) -> Optional[Tuple[str, str]]:
        code = self.process.poll()
        if code is None:
            age, silence = time.monotonic() - self.started, time.time() - self.log.stat().st_mtime
            if 0 < self.spec["timeout"] < age or 0 < self.spec["stall"] < silence:
                return "hang", "hang"
            return ("pass", "pass") if 0 < self.spec["survive"] < age else None
        if code == 0:
            return "pass", "pass"
        for name in CRASH_SIGNALS:
            if code in (-getattr(signal, name), 128 + getattr(signal, name)):
                return "crash", name
        if CRASH_IN_LOG.search(self.output()):
            return "crash", f"exit {code} after a crash"
        return ("error", f"exit {code}") if code > 0 else ("killed", f"signal {-code}")

    def output(self) -> str:
        return self.log.read_text(encoding="utf-8", errors="replace")

    def end(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        shutil.rmtree(str(self.root), ignore_errors=True)


def run_trials(side: Side, count: int, scratch: Path) -> Tuple[List[str], List[str]]:
    """The endings of the hits, and of the other trials that didn't pass."""
    hits: List[str] = []
    others: List[str] = []
    running: List[Trial] = []
    # As many at a time as in the report, since that moves the rate of a race.
    width = max(1, min(side.spec["jobs"], os.cpu_count() or 1))
    started = 0
    try:
        while running or started < count:
            if started < count and len(running) < width:
                started += 1
                running.append(Trial(side, started, scratch))
                continue
            time.sleep(0.01)
            for trial in list(running):
                ending = trial.ending()
                if ending is None:
                    continue
                trial.end()
                running.remove(trial)
                if ending[0] == "pass":
                    trial.log.unlink()
                else:
                    (hits if side.is_hit(ending[0], trial.output()) else others).append(ending[1])
    finally:
        for trial in running:
            trial.end()
    return hits, others


def tally(endings: List[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in collections.Counter(endings).most_common())


def main() -> int:
    if not sys.argv[2].isdigit() or int(sys.argv[2]) < 1:
        print(f"TRIALS must be a positive number, not {sys.argv[2]!r}", file=sys.stderr)
        return 125
    side, count = Side(sys.argv[1], sys.argv[3] if len(sys.argv) > 3 else None), int(sys.argv[2])
    (HERE / "logs").mkdir(exist_ok=True)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with tempfile.TemporaryDirectory() as scratch:
            side.build_delays(Path(scratch))
            hits, others = run_trials(side, count, Path(scratch))
    except (OSError, subprocess.SubprocessError) as error:
        print(f"cannot run the {side.name} side: {error}", file=sys.stderr)
        return 125
    line = f"{side.name} ({side.spec['label']}): {len(hits)} of {count} hit"
    line += f" ({tally(hits)})" if hits else ""
    line += ", with delays" if side.delay_library else ""
    line += f"; also {tally(others)}" if others else ""
    print(f"{line}; the report had {side.spec['reported']}")
    if hits or others:
        print(f"  logs: {HERE / 'logs'}/{side.name}-*.log")
    return 1 if hits else 125 if len(others) == count else 0


if __name__ == "__main__":
    sys.exit(main())
