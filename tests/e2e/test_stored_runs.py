"""Commands that take a stored run: their flags, their findings, and the runs of the released format."""

import contextlib
import shutil
import sqlite3
import subprocess
import zipfile
from pathlib import Path

import pytest
from conftest import BINARY, PYTHON
from test_diagnose import SOURCES, install
from wheels import SEGFAULT, build_wheel

FIXTURES = Path(__file__).parent / "fixtures" / "format-2"
LIKE_DOCKER = Path(__file__).with_name("like_docker.py")


def change_stored_text(database_path, old, new):
    with contextlib.closing(sqlite3.connect(database_path)) as database, database:
        database.execute("UPDATE named_values SET value = replace(value, ?, ?)", (old, str(new)))


@pytest.fixture
def crashed(project):
    project.releases("front", ["", "", SEGFAULT, SEGFAULT, "", ""])
    install(project, "front==1.3")
    return project.run("run", "--trials", 2, "--json", "--", "python", "job.py", code=1).json["run"]


def test_flags_after_a_stored_run_take_effect(project, crashed):
    build_wheel(project.folder / "more", "front", "2.0", "import time; time.sleep(600)")
    sources = ["--no-index", "--find-links", "more"]
    blocked = project.run(
        "verify", crashed, *sources, "--try", "front=2.0", "--timeout", "1s", "--json", code=1
    )
    assert blocked.json["verdict"]["status"] == "other-crash"
    assert project.run("diagnose", crashed, *SOURCES, "--skip", "explain,reduce,confirm", "--json").answer[
        "first_bad"
    ] == {"front": "1.2"}
    other_bug = project.run("diagnose", crashed, "--expect", "signal=SIGBUS", "--json", code=125)
    assert not other_bug.json["signatures"][0]["target"]
    project.run("explain", crashed, "--reset", "false", code=125)
    subprocess.run(
        ["uv", "venv", "-q", "--python", PYTHON, "empty"], cwd=project.folder, env=project.env, check=True
    )
    assert "No module named" in project.run("explain", crashed, "--env", "empty", code=125).stdout


def test_a_run_outside_the_results_folder_gets_the_findings(project, crashed):
    moved = project.folder / "elsewhere" / crashed
    shutil.move(project.results / crashed, moved)
    project.run("explain", moved, "--trials", 1, code=1)
    assert "explanation" in project.run("report", moved, "--json").json
    assert project.run("report", "--json").json["run"] == crashed


def test_an_unfinished_reduction_replaces_neither_the_script_nor_a_better_one(project, crashed):
    def bundled():
        project.run("report", "--bundle", "crash.zip")
        return [Path(name).name for name in zipfile.ZipFile(project.folder / "crash.zip").namelist()]

    project.run("reduce", "--budget", 5)
    assert "reduced.py" not in bundled()
    best = project.run("reduce", "--json").json["reduction"]
    project.run("reduce", "--budget", 5)
    assert project.run("report", "--json").json["reduction"] == best
    assert "reduced.py" in bundled()


def test_a_diagnosis_resumes_where_tracing_is_denied(project, crashed):
    project.run(
        "diagnose",
        *SOURCES,
        "--budget",
        4,
        "--skip",
        "explain,reduce,confirm",
        "--",
        "python",
        "job.py",
        code=1,
    )
    project.program = [PYTHON, LIKE_DOCKER, "--no-ptrace", BINARY]
    assert project.run("resume", "--budget", 200, "--json", timeout=120).answer["first_bad"] == {
        "front": "1.2"
    }


def test_a_finished_diagnosis_of_format_2_opens_whole_and_unchanged(project):
    shutil.copytree(FIXTURES / "finished", project.results)
    stored = {path: path.read_bytes() for path in project.results.glob("*/run.db")}
    for command in ("resume", "report"):
        result = project.run(command, "--json")
        assert (result.answer["first_bad"], result.answer["first_fixed"]) == (
            {"front": "1.2"},
            {"front": "1.4"},
        )
        assert (result.json["explanation"]["kind"], result.json["reduction"]["to"]) == ("none", 1)
    assert {path: path.read_bytes() for path in stored} == stored


@pytest.mark.parametrize(("state", "flags"), [("interrupted", []), ("finished", ["--exclude-rate", 0.3])])
def test_a_diagnosis_of_format_2_goes_on_as_one_run_with_all_its_trials(project, state, flags):
    project.releases("front", ["", "", SEGFAULT, SEGFAULT, "", ""])
    install(project, "front==1.3")
    shutil.copytree(FIXTURES / state, project.results)
    for path in project.results.glob("*/run.db"):
        change_stored_text(path, "/project", project.folder)
    runs = project.run("list", "--json").json["runs"]
    result = project.run("resume", *flags, "--json")
    assert (result.answer["first_bad"], result.answer["first_fixed"]) == ({"front": "1.2"}, {"front": "1.4"})
    assert (result.json["run"], result.json["reduction"]["to"]) == (runs[0]["run"], 1)
    assert result.json["trials"] > sum(run["trials"] for run in runs)
    assert project.run("report", "--json").json == result.json
