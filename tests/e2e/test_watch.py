"""`watch` beside real jobs: on pipes, files and a terminal, alone and as ranks."""

import os
import pty
import select
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import BINARY, PYTHON

RANKS = """
    import ctypes, os, pathlib, sys, time
    rank = os.environ["RANK"]
    def barrier():
        while not os.path.exists("failed"):
            time.sleep(0.05)
        sys.exit("peer closed the connection")
    def load_batch():
        time.sleep(600) if sys.argv[1] == "hang" else ctypes.string_at(0)
    pathlib.Path("ready" + rank).touch()
    load_batch() if rank == "2" else barrier()
"""
LAUNCHER = 'for r in 0 1 2 3; do (RANK=$r "$@"; touch failed) & done; wait; exit 1'


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def report(project):
    return project.run("report", "--json").json


def has_run(project):
    return list(project.results.glob("2*/run.db"))


def test_a_sound_job_is_left_as_it_is(project):
    script = 'cat; env | grep -v ^_=; grep "^Sig[BI]" /proc/self/status; ls /proc/$$/fd; echo err >&2; exit 3'
    plain = subprocess.run(
        ["sh", "-c", script],
        input="in\n",
        env=project.env,
        cwd=project.folder,
        capture_output=True,
        text=True,
    )
    watched = project.run("watch", "--", "sh", "-c", script, input="in\n", code=3)
    assert (watched.stdout, watched.stderr) == (plain.stdout, "err\n")
    assert not project.results.exists()


def test_wrong_calls_say_what_to_do(project):
    assert "cannot start no-such-job" in project.run("watch", "--", "no-such-job", code=127).stderr
    assert "after --" in project.run("watch", code=2).stderr
    assert "such as 90s" in project.run("watch", "--stall", "soon", "--", "true", code=2).stderr
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        assert "isn't `crashbisect watch`" in project.run("watch", "--stacks", other.pid, code=2).stderr
    assert other.returncode == 0


@pytest.mark.parametrize("to_file", [False, True])
def test_a_crash_is_stored_with_its_stacks_and_the_end_of_the_output(project, to_file):
    code = """
        import ctypes, os
        def step():
            ctypes.string_at(0)
        print("filler\\n" * 600_000 + "last words " + os.environ["API_TOKEN"], flush=True)
        step()
    """
    project.write("job.py", code)
    with open(project.folder / "log", "w") as log:
        stdout = log if to_file else subprocess.PIPE
        env = {"API_TOKEN": "s3cret-value-123"}
        done = project.run("watch", "--", "python", "job.py", code=-signal.SIGSEGV, stdout=stdout, env=env)
    assert (done.stdout or (project.folder / "log").read_text()).count("filler\n") == 600_000
    assert "job.py:3 in step" in done.stderr
    (signature,) = report(project)["signatures"]
    assert [frame["function"] for frame in signature["python_frames"]] == ["string_at", "step", "<module>"]
    assert signature["native_frames"]
    text = project.run("report").stdout
    assert "last words" in text and "pytest==" in text
    stored = b"".join(path.read_bytes() for path in project.results.rglob("*") if path.is_file())
    assert len(stored) < 3_000_000 and b"s3cret" not in stored


def test_a_folder_that_cannot_be_written_leaves_the_jobs_ending_alone(project):
    project.write("file", "")
    done = project.run(
        "watch", "--results", "file/x", "--", "sh", "-c", "kill -ABRT $$", code=-signal.SIGABRT
    )
    assert "couldn't be stored" in done.stderr


def test_a_probe_of_the_cpu_is_no_crash(project):
    project.run("watch", "--", "sh", "-c", "sh -c 'kill -ILL $$'; exit 0")
    assert not project.results.exists()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_job_once(project, send):
    code = """
        import os, signal, sys, time
        signal.signal(signal.SIGUSR1, lambda *_: os.write(1, b"checkpoint\\n"))
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(5))
        print("ready", flush=True)
        time.sleep(600)
    """
    project.write("job.py", code)
    with project.start("watch", "--", PYTHON, "job.py", start_new_session=True) as watcher:
        assert watcher.stdout.readline() == "ready\n"
        send(watcher.pid, signal.SIGUSR1)
        assert watcher.stdout.readline() == "checkpoint\n"
        watcher.terminate()
        assert watcher.stdout.read() == ""
    assert watcher.returncode == 5


def test_the_job_finishes_after_the_watcher_is_killed(project):
    script = "echo ready; until test -e go; do sleep 0.05; done; echo finished"
    with project.start("watch", "--", "sh", "-c", script) as watcher:
        assert watcher.stdout.readline() == "ready\n"
        watcher.kill()
        watcher.wait()
        project.write("go", "")
        assert watcher.stdout.read() == "finished\n"


def test_the_job_gets_sigpipe_when_its_reader_leaves(project):
    with project.start("watch", "--", "yes") as watcher:
        watcher.stdout.close()
    assert watcher.returncode == -signal.SIGPIPE


class Terminal:
    """An interactive shell on a pseudo-terminal."""

    def __init__(self, project):
        self.shell, self.device = pty.fork()
        if self.shell == 0:
            os.chdir(project.folder)
            os.execve("/bin/bash", ["bash", "--norc", "-i"], {**project.env, "TERM": "dumb", "HISTFILE": ""})
        self.unread = ""

    def type(self, keys, expected):
        os.write(self.device, keys.encode())
        while expected not in self.unread:
            assert select.select([self.device], [], [], 60)[0], self.unread
            self.unread += os.read(self.device, 4096).decode()
        self.unread = self.unread.partition(expected)[2]


def test_prompts_pdb_ctrl_z_and_ctrl_c_work_on_a_terminal(project):
    code = """
        import os, pdb, signal, time
        print("terminal", all(map(os.isatty, range(3))), end="\\r50%")
        name = input("name? ")
        pdb.run("pass", globals())
        signal.signal(signal.SIGCONT, lambda *_: os.write(1, b"resumed"))
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        print("working")
        time.sleep(600)
    """
    project.write("job.py", code)
    terminal = Terminal(project)
    try:
        terminal.type(f"{BINARY} watch -- {PYTHON} job.py\n", "terminal True\r50%name? ")
        terminal.type("ada\n", "(Pdb) ")
        terminal.type("p name.upper()\n", "ADA")
        terminal.type("c\n", "working")
        terminal.type("\x1a", "Stopped")
        terminal.type("echo status $?\n", "status 148")
        terminal.type("fg\n", "resumed")
        terminal.type("\x03", "^C")
        terminal.type("echo status $?\n", "status 130")
    finally:
        os.close(terminal.device)
        os.waitpid(terminal.shell, 0)


def test_a_stall_is_stored_and_the_job_goes_on(project):
    with project.start("watch", "--stall", "0.3s", "--", "cat", stdin=subprocess.PIPE) as watcher:
        eventually(lambda: has_run(project))
        assert watcher.communicate("more\n")[0] == "more\n"
    assert watcher.returncode == 0
    (rank,) = report(project)["ranks"]
    assert (rank["outcome"], rank["went_on"]) == ("hang", True)


@pytest.mark.parametrize("each_rank", [False, True])
def test_the_report_names_the_rank_that_failed_first(project, each_rank):
    project.write("train.py", RANKS)
    job = [PYTHON, "train.py", "crash"]
    if each_rank:
        env = {**project.env, "SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0"}
        subprocess.run(["sh", "-c", LAUNCHER, "sh", BINARY, "watch", "--", *job], cwd=project.folder, env=env)
    else:
        project.run("watch", "--", "sh", "-c", LAUNCHER, "sh", *job, code=1)
    assert len(has_run(project)) == 1
    result = report(project)
    assert result["trials"] == 4
    (first,) = (rank for rank in result["ranks"] if rank["failed_first"])
    assert (first["rank"], first["place"]["function"], first["place"]["line"]) == ("2", "load_batch", 8)
    assert "Ranks 0, 1 and 3 followed" in project.run("report").stdout


def test_the_report_names_the_rank_that_is_elsewhere(project):
    project.write("train.py", RANKS.replace("time.sleep(0.05)", "time.sleep(600)"))
    job = ["sh", "-c", LAUNCHER, "sh", PYTHON, "train.py", "hang"]
    with project.start("watch", "--", *job, start_new_session=True) as watcher:
        try:
            eventually(lambda: len(list(project.folder.glob("ready*"))) == 4)
            eventually(lambda: all_asleep(watcher.pid))
            project.run("watch", "--stacks", watcher.pid)
            said = watcher.stderr.readline()
        finally:
            os.killpg(watcher.pid, signal.SIGTERM)
    assert "Rank 2 is elsewhere than the rest: at train.py:8 in load_batch" in said
    assert [rank["rank"] for rank in report(project)["ranks"] if rank["elsewhere"]] == ["2"]


def all_asleep(process):
    task = Path(f"/proc/{process}/task/{process}")
    children = (task / "children").read_text().split()
    return "\nState:\tS" in (task / "status").read_text() and all(map(all_asleep, children))


def test_a_known_cause_is_named_in_place_of_a_bisect(project):
    message = "OMP: Error #15: Initializing libiomp5.so, but found libomp.so already initialized."
    job = project.run("watch", "--", "sh", "-c", f"echo '{message}' >&2; kill -ABRT $$", code=-signal.SIGABRT)
    assert "OpenMP" in job.stderr
    assert "crashbisect diagnose" not in job.stderr
