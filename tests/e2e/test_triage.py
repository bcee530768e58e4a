"""crashbisect triage, on sample logs and on the output of real deaths."""

import gzip
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import PYTHON, ROOT

LOGS = ROOT / "tests" / "crash" / "logs"


def test_json_has_versions_and_the_primary_event_first(project):
    log = project.write(
        "job.log", (LOGS / "chained-error.log").read_text() + (LOGS / "failed-check.log").read_text()
    )
    result = project.run("triage", "--json", log).json
    assert result["format"] == 1
    assert result["versions"] == {"jax": "0.3.15", "jaxlib": "0.3.15", "python": "3.10.4"}
    crash, error = result["events"]
    assert (crash["kind"], crash["signal"], crash["count"], crash["target"]) == ("crash", "SIGABRT", 1, True)
    assert crash["message"].startswith("Check failed: rank == tiles.size()")
    assert "tiling::Layout::Split()" in [frame["function"] for frame in crash["native_frames"]]
    assert (error["kind"], error["exception"], error["target"]) == ("error", "ValueError", False)


@pytest.mark.parametrize(
    ("code", "kind", "name"),
    [
        ("import ctypes; ctypes.string_at(0)", "crash", "SIGSEGV"),
        ("import os; os.abort()", "crash", "SIGABRT"),
        ("raise KeyError(1)", "error", ""),
    ],
)
def test_a_real_death_is_read_from_standard_input(project, code, kind, name):
    script = project.write("job.py", f"def step():\n    {code}\nstep()\n")
    death = subprocess.run(
        [PYTHON, "-X", "faulthandler", script], capture_output=True, text=True, cwd=project.folder
    )
    (event,) = project.run("triage", "--json", "-", input=death.stderr).json["events"]
    assert (event["kind"], event["signal"], event["faulting_thread"]) == (kind, name, "python")
    assert {"file": str(script), "line": 2, "function": "step"} in event["python_frames"]


def test_text_tells_the_death_from_its_aftermath_and_suggests_a_command(project):
    text = project.run("triage", LOGS / "torchrun.log").stdout
    assert text.startswith("Crash: SIGSEGV in attend\n")
    assert "ChildFailedError" in text.partition("Aftermath")[2]
    assert "It failed in fused" in text
    assert "crashbisect diagnose -- python" in text


def test_the_command_has_the_logs_own_package_and_version(project):
    log = "We use fused 2.4.1+cu121 and numpy 1.26.4.\n" + (LOGS / "torchrun.log").read_text()
    result = project.run("triage", "--json", "-", input=log).json
    assert "crashbisect bisect --bad fused=2.4.1 -- python YOUR_SCRIPT.py" in result["next"]
    assert result["cause"] is None


def test_a_known_cause_gets_its_mend_and_no_bisect(project):
    log = (
        "numpy==1.26.4\nOMP: Error #15: Initializing libomp.so, but found libiomp5.so already initialized.\n"
    )
    text = project.run("triage", "-", input=log).stdout
    assert "two OpenMP runtimes" in text.partition("Cause and mend")[2]
    assert "crashbisect bisect" not in text
    cause = project.run("triage", "--json", "-", input=log).json["cause"]
    assert (cause["name"], cause["certain"]) == ("two-openmp", True)


def test_a_bystander_is_neither_the_headline_nor_the_package_to_bisect(project):
    text = project.run("triage", LOGS / "cut-dump.log").stdout
    assert text.startswith("Crash: SIGSEGV\n")
    assert "copy_shard_to_host" in text.partition("Bystanders")[2]
    assert "Which thread faulted" in text
    assert "--bad" not in text
    assert "It failed in" not in text


@pytest.mark.parametrize("text", ["", "step 1\nall done\n"])
def test_a_log_without_a_failure_says_so(project, text):
    assert project.run("triage", "-", input=text).stdout.startswith("Nothing in this log was recognised")
    assert project.run("triage", "--json", "-", input=text).json["events"] == []


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_log_can_neither_drive_the_terminal_nor_leak_a_credential(project, flags):
    line = "OSError: \x1b]0;title\x07\x1b[2J\x08\x9bgone http://user:hunter2hunter2@127.0.0.1/x\n"
    output = project.run("triage", *flags, "-", input=line).stdout
    assert "gone" in output
    assert "hunter2" not in output
    assert all(character.isprintable() or character == "\n" for character in output)


def test_what_is_no_log_is_refused_with_the_mend(project):
    (project.folder / "job.log.gz").write_bytes(gzip.compress(b"Killed\n"))
    assert "zcat" in project.run("triage", "job.log.gz", code=2).stderr
    assert "missing.log" in project.run("triage", "missing.log", code=2).stderr
    assert "folder" in project.run("triage", ".", code=2).stderr
    assert "name a log" in project.run("triage", code=2).stderr


def test_a_big_log_streams_in_bounded_memory_and_can_be_interrupted(project):
    megabyte = "step 1: loss 0.25, accuracy 0.75, 512 examples/s\n" * 20000
    with project.start("triage", "-", stdin=subprocess.PIPE) as process:
        for _ in range(150):
            process.stdin.write(megabyte)
        process.stdin.flush()
        status = Path(f"/proc/{process.pid}/status").read_text()
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == 128 + signal.SIGINT
    assert int(status.partition("VmHWM:")[2].split()[0]) < 100_000
