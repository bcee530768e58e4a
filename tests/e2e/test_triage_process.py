"""`triage` of a live process and of a core file."""

import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import PYTHON

DEADLOCK = """
    import ctypes, os, threading
    ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1))  # lets a sibling trace it under Yama
    lock = threading.Lock()
    def take():
        print("ready", flush=True)
        lock.acquire()
    lock.acquire()
    worker = threading.Thread(target=take, daemon=True)
    worker.start()
    os.read(0, 1)
"""
CRASH = """
    import ctypes
    def step():
        ctypes.string_at(0)
    step()
"""


def functions(frames):
    return [frame["function"] for frame in frames]


def test_a_live_process_gives_python_beside_native_frames_and_goes_on(project):
    project.write("job.py", DEADLOCK)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([PYTHON, "job.py"], cwd=project.folder, **pipes) as job:
        job.stdout.readline()
        (event,) = project.run("triage", "--pid", job.pid, "--json").json["events"]
        assert "take (" in project.run("triage", "--pid", job.pid).stdout
        assert "TracerPid:\t0" in Path(f"/proc/{job.pid}/status").read_text()
    assert job.returncode == 0
    assert [functions(thread["python_frames"])[-1] for thread in event["threads"]] == [
        "<module>",
        "_bootstrap",
    ]
    assert all(thread["native_frames"] for thread in event["threads"])
    assert "no running process" in project.run("triage", "--pid", job.pid, code=2).stderr


def dump_core(project, *command):
    if not Path("/proc/sys/kernel/core_pattern").read_text().startswith("core"):
        pytest.skip("this machine sends cores elsewhere")
    done = subprocess.run(
        ["sh", "-c", 'ulimit -c unlimited && exec "$@"', "sh", *command], cwd=project.folder
    )
    if done.returncode > 0:
        pytest.skip("this machine allows no cores")
    assert done.returncode == -signal.SIGSEGV
    return next(project.folder.glob("core*"))


@pytest.mark.parametrize("options", [[], ["-X", "faulthandler"]])
def test_a_core_has_the_signature_of_a_traced_trial(project, options):
    project.write("job.py", CRASH)
    core = dump_core(project, PYTHON, *options, "job.py")
    (traced,) = project.run("run", "--json", "--trials", 1, "--", PYTHON, "job.py", code=1).json["signatures"]
    subprocess.run(["gzip", "-1", core], check=True)
    (event,) = project.run("triage", f"{core}.gz", "--json").json["events"]
    assert functions(event["python_frames"]) == ["string_at", "step", "<module>"]
    assert functions(event["native_frames"]) == functions(traced["native_frames"])
    assert event["id"] == traced["id"]


def test_a_changed_program_and_a_short_core_are_named(project):
    program = Path(shutil.copy(shutil.which("sh"), project.folder / "program"))
    core = dump_core(project, program, "-c", "kill -SEGV $$")
    shutil.copy(shutil.which("cat"), program)
    assert "program has changed" in project.run("triage", core).stdout
    program.unlink()
    assert "program is missing" in project.run("triage", core).stdout
    whole = core.read_bytes()
    core.write_bytes(whole[: len(whole) // 2])
    assert "cut short" in project.run("triage", core).stdout
    core.write_bytes(whole[:200])
    assert "ulimit -c unlimited" in project.run("triage", core, code=2).stderr
