import os
import pty
import re
import shutil
import stat
import subprocess
import zipfile
from pathlib import Path

import pytest
from conftest import PYTHON, Project
from wheels import SEGFAULT

FIXTURES = Path(__file__).parent / "fixtures"
SCRIPT = """
import os, sys
assert open("data/wörds.txt").read() == "words" and sys.argv[1] == "7" and os.path.isdir(sys.argv[2])
assert os.environ["MODE"] == "a b" and sys.argv[3].isdigit()
import widget
"""


@pytest.fixture(scope="module")
def reporter(tmp_path_factory, tools):
    """Its crash.zip has widget 1.1, which crashes and needs a helper, and 1.0, which does neither."""
    project = Project(tmp_path_factory.mktemp("reporter"), tools)
    project.wheel("helper", "1.0")
    project.wheel("widget", "1.0", "import importlib.util; assert not importlib.util.find_spec('helper')")
    project.wheel(
        "widget", "1.1", f"import helper; assert helper.__version__ == '1.0'; {SEGFAULT}", requires=["helper"]
    )
    project.write("data/wörds.txt", "words")
    workload = {"args": ["{size}", "{trial_dir}", "{port}"], "files": ["data"]}
    recipe = project.recipe(
        SCRIPT, workload, matrix={"widget": "1.0..1.1", "param.size": 7, "env.MODE": "a b"}
    )
    project.run("run", recipe, "--trials", 3, code=1)
    project.listing = project.run("report", "--bundle", "crash.zip").stdout
    # Only the bundle and its locks may decide what a replay runs.
    shutil.rmtree(project.folder / "data")
    project.wheel("helper", "2.0")
    return project


@pytest.fixture
def bundle(reporter, project):
    return Path(shutil.copy(reporter.folder / "crash.zip", project.folder))


def unpacked(bundle):
    folder = bundle.parent / "un packed"
    shutil.unpack_archive(bundle, folder)
    return folder


def reproduce(folder, env, *arguments):
    return subprocess.run(
        ["sh", folder / "reproduce.sh", *arguments],
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


def assert_untouched(project):
    assert not project.results.exists()
    assert not project.cache.exists()


def test_it_lists_what_it_packed_and_what_is_missing(reporter, bundle):
    with zipfile.ZipFile(bundle) as archive:
        assert all(name in reporter.listing for name in archive.namelist())
        assert archive.getinfo("reproduce.sh").external_attr >> 16 & stat.S_IXUSR
    assert "Wheels came from" in reporter.listing


def test_replay_brings_the_same_crash_back_with_an_empty_cache(project, bundle):
    result = project.run("replay", bundle, "--yes", "--trials", 3, code=1)
    assert "widget=1.1" in result.stderr
    assert "The bad side (widget 1.1): 3 of 3 hit here" in result.stdout
    assert "The good side (widget 1.0): 0 of 3 hit here" in result.stdout
    assert "The same crash came back." in result.stdout
    assert "instead of" not in result.stdout


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_reproduce_sh_needs_only_an_installer(project, bundle, installer):
    programs = project.folder / "bin"
    programs.mkdir()
    for name in ("sh", "dirname", "rm", "id", *(["uv"] if installer == "uv" else [])):
        (programs / name).symlink_to(shutil.which(name, path=project.env["PATH"]))
    env = {"PATH": str(programs), "HOME": os.environ["HOME"], "UV_NO_CACHE": "1", "PYTHON": PYTHON}
    result = reproduce(unpacked(bundle), env, "3")
    assert "bad (widget 1.1): 3 of 3 hit (3 SIGSEGV); the report had 3 of 3" in result.stdout, result.stderr
    assert "good (widget 1.0): 0 of 3 hit; the report had 0 of 3" in result.stdout
    assert result.returncode == 1


def test_the_bundled_recipe_runs_once_it_is_told_where_the_wheels_are(reporter, project, bundle):
    recipe = unpacked(bundle) / "recipe.yaml"
    recipe.write_text(re.sub("find_links: .*", f"find_links: [{reporter.wheels}]", recipe.read_text()))
    result = project.run("run", recipe, "--trials", 1, "--json", code=1)
    assert {cell["point"]["widget"]: cell["outcomes"] for cell in result.json["cells"]} == {
        "1.0": {"pass": 1},
        "1.1": {"crash": 1},
    }


def test_a_hang_replays_both_ways(project):
    code = "import sys, time; time.sleep(600)"
    project.run("run", project.recipe(code, {"timeout": "500ms"}), "--trials", 1, code=1)
    project.run("report", "--bundle", "hang.zip")
    assert "came back" in project.run("replay", "hang.zip", "--yes", "--trials", 1, code=1).stdout
    assert "1 of 1 hit (1 hang)" in reproduce(unpacked(project.folder / "hang.zip"), project.env, "1").stdout


def pasted(project, shell="sh"):
    """Runs the report's commands, with two trials a side, and returns the lines that count them."""
    blocks = re.findall(r"^```\w*\n(.*?)^```", project.run("report").stdout, re.M | re.S)
    (commands,) = (block for block in blocks if "for i in" in block)
    commands = re.sub(r"seq \d+", "seq 2", commands)
    result = subprocess.run(
        [shell, "-c", commands],
        cwd=project.folder,
        env=project.env,
        capture_output=True,
        text=True,
        timeout=50,
    )
    return [line.strip() for line in result.stdout.splitlines()]


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_pasted_commands_honour_stall_and_survive(project, shell):
    code = """
        import os, time
        while True:
            print(flush=True)
            time.sleep(float(os.environ["PAUSE"]))
    """
    project.write("job.py", code)
    limits = ("--stall", "1s", "--survive", "2s", "--set", "env.PAUSE=0.05,600")
    project.run("run", "--trials", 1, *limits, "--", PYTHON, "job.py", code=1)
    assert pasted(project, shell) == ["2 bad: exit 124", "2 good: exit 0"]


def test_a_childs_crash_shows_although_its_parent_exits_0(project):
    code = "import os, sys; os.wait() if os.fork() else sys.argv[1] == 'yes' and os.abort()"
    project.write("workload.py", code)
    recipe = project.recipe(code, {"args": ["{crash}"]}, matrix={"param.crash": ["not", "yes"]})
    project.run("run", recipe, "--trials", 2, code=1)
    assert re.search(r"timeout -k5 [1-9]\d* python workload.py", project.run("report").stdout)
    assert pasted(project) == ["2 bad: exit 0 Fatal Python error: Aborted", "2 good: exit 0"]
    project.run("report", "--bundle", "child.zip")
    looped = reproduce(unpacked(project.folder / "child.zip"), project.env, "2").stdout
    assert "2 of 2 hit (2 crash in a child)" in looped
    assert "0 of 2 hit;" in looped


def test_a_childs_crash_that_prints_nothing_is_named_as_an_obstacle(project):
    project.write("job.py", "import subprocess; subprocess.run(['sh', '-c', 'kill -SEGV $$'])")
    project.run("run", "--trials", 1, "--", PYTHON, "job.py", code=1)
    assert "leaves no line in the log" in project.run("report").stdout


def test_a_wrapped_job_says_that_its_code_stays_behind_and_replays_in_place(project):
    project.write("job.py", "import os; os.path.exists('mended') or os.abort()")
    project.run("run", "--trials", 2, "--", PYTHON, "job.py", code=1)
    assert "may not replay on another machine" in project.run("report", "--bundle", "job.zip").stdout
    assert (
        "The same crash came back." in project.run("replay", "job.zip", "--yes", "--trials", 2, code=1).stdout
    )
    project.write("mended", "")
    assert "did not come back" in project.run("replay", "job.zip", "--yes", "--trials", 2).stdout


def wrapped_bundle(project, code, *command):
    """An unpacked bundle of a job in job/, whose file `checkpoint` is the user's."""
    project.write("job/train.py", code)
    job = project.folder / "job"
    project.run("run", "--trials", 1, "--", *(command or (PYTHON, "train.py")), cwd=job, code=1)
    project.run("report", "--bundle", "job.zip")
    return unpacked(project.folder / "job.zip"), project.write("job/checkpoint", "precious")


@pytest.mark.parametrize(
    "command", [(PYTHON, "train.py"), (PYTHON, "./train.py"), ("bin/python", "train.py")]
)
def test_reproduce_sh_runs_a_packed_job_in_a_fresh_copy(project, command):
    (project.folder / "job/bin").mkdir(parents=True)
    (project.folder / "job/bin/python").symlink_to(PYTHON)
    folder, checkpoint = wrapped_bundle(project, "import os; open('checkpoint', 'w'); os.abort()", *command)
    result = reproduce(folder, project.env, "2")
    assert "2 of 2 hit" in result.stdout, result.stderr
    assert "in place" not in result.stderr
    assert checkpoint.read_text() == "precious"


@pytest.mark.parametrize("command", [(PYTHON, "train.py"), (PYTHON, "-c", "import train")])
def test_reproduce_sh_says_first_that_a_job_with_unpacked_code_is_rerun_in_place(project, command):
    project.write("job/near.py", "import os; open('checkpoint', 'w'); os.abort()")
    folder, checkpoint = wrapped_bundle(project, "import near", *command)
    notice = f"reruns the job in place, 2 times, in {checkpoint.parent}"
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, b"n\n")
        script = ["sh", folder / "reproduce.sh", "2"]
        declined = subprocess.run(script, env=project.env, stdin=terminal, capture_output=True, text=True)
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert declined.returncode == 125 and notice in declined.stderr
    assert checkpoint.read_text() == "precious"
    result = reproduce(folder, project.env, "2")
    assert "2 of 2 hit" in result.stdout and notice in result.stderr


@pytest.mark.parametrize(("use", "code"), [("open('data')", 125), ("os.path.exists('data')", 0)])
def test_reproduce_sh_names_the_way_to_reach_data_that_is_not_packed(project, use, code):
    project.write("job/data", "")
    folder, _ = wrapped_bundle(project, f"import os; {use} and os.abort()")
    result = reproduce(folder, project.env, "1")
    assert result.returncode == code and "IN_PLACE=1" in result.stderr
    assert "1 of 1 hit" in reproduce(folder, {**project.env, "IN_PLACE": "1"}, "1").stdout


def test_replay_refuses_to_run_unasked(project, bundle):
    result = project.run("replay", bundle, input="y\n", code=2)
    assert "--yes" in result.stderr
    assert "import widget" in result.stderr
    assert_untouched(project)


@pytest.mark.parametrize(("reply", "code"), [("n", 2), ("", 2), ("y", 1)])
def test_replay_asks_on_a_terminal(project, bundle, reply, code):
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, f"{reply}\n".encode())
        assert "[y/N]" in project.run("replay", bundle, "--trials", 1, stdin=terminal, code=code).stderr
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert project.results.exists() == (reply == "y")


def add_link(archive, project):
    link = zipfile.ZipInfo("workload/link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    archive.writestr(link, str(project.folder))


def add_zeros(archive, _):
    with archive.open("workload/zeros", "w") as entry:
        for _ in range(257):
            entry.write(bytes(1 << 20))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda archive, project: archive.writestr(f"{project.folder}/escaped", "x"), "absolute"),
        (lambda archive, _: archive.writestr("workload/../../escaped", "x"), ".."),
        (add_link, "is a link"),
        (add_zeros, "unpacks to more than"),
        (
            lambda archive, _: [archive.writestr(f"workload/{n}", "") for n in range(10001)],
            "more than 10000 files",
        ),
    ],
    ids=["absolute", "parent", "link", "huge", "many"],
)
def test_an_unsafe_bundle_is_refused_before_anything_is_written(project, bundle, spoil, message):
    with zipfile.ZipFile(bundle, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        spoil(archive, project)
    assert message in project.run("replay", bundle, "--yes", code=2).stderr
    assert_untouched(project)
    assert not (project.folder / "escaped").exists()


def test_a_bundle_of_format_1_still_replays(project):
    result = project.run(
        "replay", FIXTURES / "format-1" / "bundle.zip", "--yes", "--trials", 2, "--python", PYTHON, code=1
    )
    assert "The bad side (param.address=0): 2 of 2 hit here" in result.stdout
    assert "The good side (param.address=valid): 0 of 2 hit here" in result.stdout
    assert "came back" in result.stdout
