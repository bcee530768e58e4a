"""What the private view of the files means for a search, a reduction and a replay."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BINARY, PYTHON
from test_diagnose import SOURCES, install
from wheels import SEGFAULT

LIKE_DOCKER = [PYTHON, Path(__file__).with_name("like_docker.py")]

RESUMES = """
import json, os
import front
step = json.load(open("state.json"))["step"] if os.path.exists("state.json") else 0
for step in range(step, 5):
    json.dump({"step": step + 1}, open("state.json", "w"))
    if step == 3:
        front.save()
"""
LOCKS = """
import os, sys
import front
if os.path.exists("job.lock"):
    sys.exit(print("another copy is running"))
open("job.lock", "w").close()
front.save()
os.remove("job.lock")
"""


@pytest.mark.parametrize("job", [RESUMES, LOCKS], ids=["state file", "lock file"])
def test_what_a_crash_leaves_behind_doesnt_spoil_the_search(project, job):
    fine, crashing = "def save(): pass", f"def save(): {SEGFAULT}"
    project.releases("front", [fine, fine, crashing, crashing, fine, fine])
    install(project, "front==1.3")
    project.write("job.py", job)
    answer = project.run("diagnose", *SOURCES, "--json", "--", "python", "job.py").answer
    assert (answer["first_bad"], answer["first_fixed"]) == ({"front": "1.2"}, {"front": "1.4"})
    assert answer["pins"] == ["front<1.2", "front>=1.4"]


STORE = """
import ctypes, os, shutil, socket

def sync():
    folder = os.environ.get("STORE_FOLDER", os.path.expanduser("~/store"))
    shutil.rmtree(folder, ignore_errors=True)
    os.makedirs(folder)
    socket.socket().connect_ex(("127.0.0.1", int(os.environ.get("STORE_PORT", {port}))))
    {last}
"""
POINTS_AT_MOCKS = """
import os, socket, tempfile
import store
print("starting")
mock = socket.create_server(("127.0.0.1", 0))
os.environ["STORE_FOLDER"] = tempfile.mkdtemp()
os.environ["STORE_PORT"] = str(mock.getsockname()[1])
os.environ["STORE_COLOUR"] = "red"
store.sync()
print("done")
"""


@pytest.mark.parametrize("launcher", [[], LIKE_DOCKER], ids=["usual", "without namespaces"])
def test_a_reduced_script_keeps_the_lines_that_make_it_safe_and_its_bundle_replays(project, launcher):
    project.program = [*launcher, BINARY]
    project.env["HOME"] = str(project.folder / "home")
    precious = project.write("home/store/data", "precious")
    project.write("job/a.py", POINTS_AT_MOCKS)
    job = {"cwd": project.folder / "job"}
    with socket.create_server(("127.0.0.1", 0), backlog=100) as default_server:
        port = default_server.getsockname()[1]
        project.releases(
            "store", [STORE.format(port=port, last=last) for last in ("", "ctypes.string_at(0)")]
        )
        wheels = ["--no-index", "--find-links", project.wheels]
        project.run(
            "bisect",
            *wheels,
            "--good",
            "store=1.0",
            "--bad",
            "store=1.1",
            "--quick",
            "--",
            "python",
            "a.py",
            **job,
        )
        script = project.run("reduce", "--json", **job).json["reduction"]["script"]
        assert "STORE_FOLDER" in script and "STORE_PORT" in script
        assert "STORE_COLOUR" not in script and "print" not in script

        project.run("report", "--bundle", "../crash.zip", **job)
        assert (
            "came back"
            in project.run("replay", "../crash.zip", "--yes", "--trials", 2, *wheels, code=1, **job).stdout
        )
        by_hand = {
            **project.env,
            "PYTHONPATH": str(project.wheels / "store-1.0-py3-none-any.whl"),
            "TMPDIR": str(project.folder),
        }
        subprocess.run([PYTHON, "-c", script], env=by_hand, check=True)
        default_server.setblocking(False)
        with pytest.raises(BlockingIOError):
            default_server.accept()
    assert precious.read_text() == "precious"


def test_collecting_tests_for_a_reduction_changes_nothing_either(project):
    precious = project.write("job/data", "precious")
    project.write("job/conftest.py", "import os\nos.remove('data')\n")
    project.write("job/test_a.py", f"def test_fine(): pass\ndef test_crash(): {SEGFAULT}\n")
    result = project.run("reduce", "--json", "--", sys.executable, "-m", "pytest", cwd=precious.parent)
    assert result.json["reduction"]["tests"] == ["test_a.py::test_crash"]
    assert precious.read_text() == "precious"


def test_a_candidate_that_writes_without_end_doesnt_end_the_reduction(project):
    loop = "left = 3\nwhile left:\n    file.write(bytes(1 << 16))\n    left -= 1\n"
    project.write(
        "a.py", f"import ctypes\nfile = open('out', 'wb')\n{loop}if file.tell(): ctypes.string_at(0)\n"
    )
    result = project.run("reduce", "--json", "--write-limit", "5M", "--", PYTHON, "-S", "a.py").json
    assert result["reduction"]["hits"] == result["reduction"]["trials"] > 0
    assert not (project.folder / "out").exists()


DOWNLOADS = (
    "import os\nif not os.path.exists('hub/model'): os.mkdir('hub'); open('hub/model', 'w'); os.abort()"
)


@pytest.mark.parametrize(
    ("flags", "downloads"), [([], 3), (["--keep-writes", "hub"], 1), (["--keep-writes=./hub/"], 1)]
)
def test_kept_writes_last_through_the_run_and_no_longer(project, flags, downloads):
    project.env["TMPDIR"] = str(project.write("tmp/empty", "").parent)
    for _ in range(2):
        result = project.run("run", "--json", "--trials", 3, *flags, "--", PYTHON, "-c", DOWNLOADS, code=1)
        assert result.cell()["hits"] == downloads
    assert not (project.folder / "hub").exists()
    assert list(project.folder.rglob("model")) == []


def test_a_job_that_writes_more_than_the_limit_is_stopped_and_can_be_resumed_with_a_higher_one(project):
    job = "import time; file = open('big', 'wb'); file.write(bytes(3 << 20)); time.sleep(1)"
    refusal = project.run("run", "--trials", 1, "--write-limit", "1M", "--", PYTHON, "-c", job, code=2).stderr
    assert f"its largest file is {project.folder / 'big'}" in refusal
    assert "--write-limit" in refusal
    assert project.run("resume", "--write-limit", "10M", "--json").cell()["trials"] == 1
    assert not (project.folder / "big").exists()


def test_without_tracing_the_view_still_holds(project):
    project.program = [*LIKE_DOCKER, "--no-ptrace", BINARY]
    precious = project.write("data/file", "precious")
    result = project.run(
        "run",
        "--json",
        "--trials",
        2,
        "--",
        "sh",
        "-c",
        "rm -r data && mkdir -p data/new && kill -SEGV $$",
        code=1,
    )
    assert result.cell()["hits"] == 2
    assert precious.read_text() == "precious"


def test_where_no_view_is_possible_the_job_isnt_run_unless_the_user_says_in_place(project):
    project.program = [*LIKE_DOCKER, "--no-seccomp", BINARY]
    precious = project.write("file", "precious")
    assert "no  view    seccomp is denied" in project.run("doctor", "--no-index").stdout
    assert "--in-place" in project.run("run", "--trials", 1, "--", "rm", "file", code=2).stderr
    assert "--network" in project.run("resume", "--in-place", code=2).stderr
    assert precious.read_text() == "precious"
    project.run("resume", "--network")
    assert not precious.exists()


def test_what_cannot_be_kept_private_ends_a_diagnosis_and_is_named(project):
    subprocess.run(["mkfifo", project.folder / "commands"], check=True)
    refusal = project.run("diagnose", "--", "sh", "-c", "echo stop >commands", code=2).stderr
    assert str(project.folder / "commands") in refusal
    assert "--in-place" in refusal


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--keep-writes", "/"], "takes the folder of a cache"),
        (["--write-limit", "much"], "takes a size"),
        (["--in-place", "--keep-writes", "hub"], "which --in-place turns off"),
    ],
)
def test_flags_that_make_no_sense_are_refused(project, flags, message):
    assert message in project.run("run", *flags, "--", "true", code=2).stderr


def test_a_job_that_would_start_a_container_is_stopped_first(project):
    with socket.socket(socket.AF_UNIX) as mock:
        mock.bind(f"/proc/self/fd/{os.open(project.folder, os.O_PATH)}/docker.sock")
        mock.listen()
        job = "import socket; socket.socket(socket.AF_UNIX).connect('./docker.sock')"
        assert "what a container writes" in project.run("run", "--", PYTHON, "-c", job, code=2).stderr
        mock.setblocking(False)
        with pytest.raises(BlockingIOError):
            mock.accept()


def test_a_job_that_makes_an_environment_of_its_own_with_another_release_is_stopped(project):
    project.releases("front", ["", SEGFAULT])
    install_it = f"uv -q venv own && uv -q pip install -p own {' '.join(SOURCES)} front==1.0"
    job = ["sh", "-c", f"{install_it} && own/bin/python -c 'import front'"]
    refusal = project.run("run", *SOURCES, "--set", "front=1.1", "--", *job, code=2).stderr
    assert "replaces front 1.1 with 1.0" in refusal
    assert not (project.folder / "own").exists()


def test_a_recipe_cannot_change_its_inputs(project):
    data = project.write("data/table", "precious")
    recipe = project.recipe("open('data/table', 'w')", workload={"inputs": [str(data.parent)]})
    project.run("run", recipe, "--trials", 1)
    assert data.read_text() == "precious"
