"""The files that -o and --bundle name."""

import os
import pty
import signal
import subprocess
import time

import pytest
from conftest import BINARY
from reducible import DEVICE_LIBRARY, FIVE_LINES, padded_script
from test_reduce import QUICK
from wheels import SEGFAULT

COMMANDS = [["report", "-o"], ["report", "--bundle"], ["reduce", "-o"]]


@pytest.fixture
def crashed(project):
    project.write("job.py", f"print(1)\n{SEGFAULT}\n")
    project.run("run", "--trials", 1, "--", *QUICK, "job.py", code=1)
    return project


@pytest.mark.parametrize("command", COMMANDS)
def test_only_our_own_unedited_file_is_replaced_unasked(crashed, command):
    output = crashed.write("out", "precious")
    refusal = crashed.run(*command, "out", input="y\n", code=2).stderr
    assert "out exists already" in refusal and "--overwrite" in refusal
    assert output.read_text() == "precious"
    assert len(list(crashed.results.glob("*/run.db"))) == 1

    crashed.run(*command, "out", "--overwrite")
    crashed.run("clean", "--all")
    crashed.run(*command, "out")
    edited = output.read_bytes() + b"# my note\n"
    output.write_bytes(edited)
    crashed.run(*command, "out", code=2)
    assert output.read_bytes() == edited


@pytest.mark.parametrize("command", COMMANDS)
def test_a_terminal_is_asked_once(crashed, command):
    output = crashed.write("out", "precious")
    keyboard, terminal = pty.openpty()
    try:
        for reply, code in [("n", 2), ("y", 0)]:
            os.write(keyboard, f"{reply}\n".encode())
            assert crashed.run(*command, "out", stdin=terminal, code=code).stderr.count("[y/N]") == 1
            assert (output.read_bytes() == b"precious") == (reply == "n")
    finally:
        os.close(keyboard)
        os.close(terminal)


def test_nothing_is_written_if_one_of_two_files_is_refused(crashed):
    crashed.write("mine.md", "precious")
    crashed.run("report", "--bundle", "new.zip", "-o", "mine.md", code=2)
    assert "its own file" in crashed.run("report", "--bundle", "new.zip", "-o", "./new.zip", code=2).stderr
    assert not (crashed.folder / "new.zip").exists()


def test_the_jobs_script_is_refused_under_any_name(crashed):
    (crashed.folder / "link.py").symlink_to("job.py")
    for name in ("job.py", "link.py", "wheels/../job.py"):
        assert "part of the job" in crashed.run("reduce", "-o", name, "--overwrite", code=2).stderr


def test_the_folder_of_a_scripts_modules_is_protected_too(crashed):
    crashed.write("small.py.modules/mine.py", "precious")
    assert "mine.py exists already" in crashed.run("reduce", "-o", "small.py", code=2).stderr


def test_a_file_system_without_attributes_remembers_our_files_too(crashed):
    if subprocess.run(["unshare", "-rm", "true"]).returncode != 0:
        pytest.skip("needs a mount namespace")
    script = """
        mkdir disk && mount -t ramfs none disk && "$0" report -o disk/a && "$0" report -o disk/a || exit 1
        echo edit >>disk/a; "$0" report -o disk/a
    """
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, BINARY],
        cwd=crashed.folder,
        env=crashed.env,
        stdin=subprocess.DEVNULL,
    )
    assert done.returncode == 2


def test_a_resumed_reduction_keeps_what_the_user_made_of_its_file(project):
    project.write("library/device.py", DEVICE_LIBRARY)
    project.env["PYTHONPATH"] = str(project.folder / "library")
    project.write("long.py", padded_script(seed=2))
    small = project.folder / "small.py"
    with project.start("reduce", "-o", small, "--", *QUICK, "long.py") as process:
        while process.poll() is None and not small.exists():
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        process.communicate()
    small.write_text("my edit")
    assert "small.py exists already" in project.run("resume", code=2).stderr
    assert small.rename(project.folder / "moved.py").read_text() == "my edit"
    project.run("resume")
    assert small.read_text().splitlines() == FIVE_LINES
