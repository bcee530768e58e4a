"""A diagnosis finds culprits off the stack, and says nothing untrue, with real processes and wheels."""

import signal
import subprocess
import time

import pytest
from test_diagnose import SOURCES, install
from wheels import SEGFAULT, every_nth

BRIEFLY = [*SOURCES, "--skip", "explain,reduce,confirm"]
JOB = ["--", "python", "job.py"]


def commit(project, name, text):
    project.write(name, text)
    for words in (
        ["init"],
        ["add", name],
        ["-c", "user.name=a", "-c", "user.email=a@a", "commit", "-m", name],
    ):
        subprocess.run(["git", *words], cwd=project.folder, check=True, capture_output=True)


def words_of(text):
    return " ".join(text.split())


def test_later_releases_that_fail_to_import_are_no_candidates(project):
    project.releases("front", ["", "", SEGFAULT, SEGFAULT, "import gone", "import gone"])
    install(project, "front==1.3")
    said = words_of(project.run("diagnose", *BRIEFLY, *JOB).stdout)
    assert "First bad: front 1.2. Last good: front 1.1." in said
    assert "No release after front 1.3 could be tested" in said
    assert "Try front==1.1. It passed" in said
    assert project.run("list", "--json").json["runs"][0]["finding"] == "job: SIGSEGV since front 1.2"


def test_a_newest_release_that_aborts_now_and_then_is_in_no_pin(project):
    project.releases("front", ["import gone", SEGFAULT, "", every_nth(2, "os.abort()")])
    install(project, "front==1.1")
    result = project.run("diagnose", *SOURCES, "--in-place", "--skip", "explain,reduce", "--json", *JOB)
    assert result.answer["pins"] == ["front==1.2"]
    assert "failed in another way" in words_of(project.run("resume").stdout)


def test_a_job_that_waits_quietly_before_it_crashes_is_no_hang(project):
    project.releases("front", [f"import time; time.sleep(21); {SEGFAULT}"])
    install(project, "front==1.0")
    result = project.run("diagnose", *BRIEFLY, "--budget", 1, *JOB, code=1)
    assert "Caught: SIGSEGV" in result.stderr


def test_a_fix_that_a_release_only_brings_in_is_credited_to_the_dependency(project):
    for minor in range(5):
        code = f"import back\nif back.fragile and {minor} > 0: {SEGFAULT}"
        project.wheel("front", f"1.{minor}", code, requires=["back>=1.2" if minor >= 3 else "back"])
    project.releases("back", ["fragile = 1", "fragile = 0", "fragile = 0"])
    install(project, "front==1.2", "back==1.0")
    answer = project.run("diagnose", *BRIEFLY, "--json", *JOB).answer
    assert (answer["first_bad"], answer["first_fixed"]["back"]) == ({"front": "1.1"}, "1.1")
    assert answer["advice"]["install"] == ["back==1.1"]
    assert project.run("report", "--json").json["title"] == "job: SIGSEGV since front 1.1, fixed in back 1.1"


def test_a_release_whose_thread_dies_is_not_the_last_good_one(project):
    in_a_thread = "import threading\ndef work(): {}\nthreading.Thread(target=work).start()"
    project.releases("front", [in_a_thread.format(body) for body in ("pass", "raise KeyError(1)", SEGFAULT)])
    install(project, "front==1.2")
    said = words_of(project.run("diagnose", *BRIEFLY, *JOB).stdout)
    assert "a thread died of KeyError" in said
    assert "It is at front 1.1 or front 1.2. Last good: front 1.0." in said


@pytest.fixture
def feeder(project):
    """The job's own assertion fails, because of a package that is on no stack."""
    project.releases("front", ["", "", ""])
    project.releases("feeder", ["size = 1", "size = 1", "size = 2", "size = 2"])
    project.releases("unused", ["", "", ""])
    install(project, "front==1.1", "feeder==1.3", "unused==1.1")
    project.write("job.py", "import front, feeder\nassert feeder.size == 1\n")


def test_a_package_on_no_stack_is_found_among_those_that_were_imported(project, feeder):
    result = project.run("diagnose", *BRIEFLY, "--json", *JOB)
    assert result.answer["first_bad"] == {"feeder": "1.2"}
    assert not any("unused" in cell["point"] for cell in result.json["combinations"])


@pytest.mark.parametrize("flags", [[], ["--good-env", "HEAD~1:requirements.txt"]], ids=["git", "flag"])
def test_the_lock_that_worked_is_tried_first(project, feeder, flags):
    commit(project, "requirements.txt", "front==1.1\nfeeder==1.1\nunused==1.1\n")
    if flags:
        commit(project, "uv.lock", "")
        (project.folder / "requirements.txt").unlink()
        (project.folder / "uv.lock").unlink()
    else:
        commit(project, "requirements.txt", "front==1.1\nfeeder==1.3\nunused==1.1\n")
    result = project.run("diagnose", *BRIEFLY, *flags, "--budget", 8, "--json", *JOB, code=None)
    assert result.answer["advice"]["install"] == ["feeder==1.1"]


def test_a_job_of_many_threads_keeps_its_python_stack(project):
    start_one = "threading.Thread(target=time.sleep, args=(60,), daemon=True).start()"
    idle = f"import threading, time\nfor _ in range(120): {start_one}"
    project.releases("front", [f"{idle}\ndef work(): {SEGFAULT}\nwork()"])
    install(project, "front==1.0")
    (signature,) = project.run("run", "--trials", 1, "--json", *JOB, code=1).json["signatures"]
    assert "work" in [frame["function"] for frame in signature["python_frames"]]


@pytest.fixture
def slow(project):
    project.releases("front", ["", "", SEGFAULT, SEGFAULT, "", ""])
    install(project, "front==1.3")
    project.write("src/steps.py", "import time\ntime.sleep(0.3)\nimport front\n")
    project.write(
        "job.py", "import importlib, sys\nsys.path.append('src')\nimportlib.import_module('st' + 'eps')\n"
    )


def wait_for(process, text):
    assert any(text in line for line in process.stderr)


def test_ctrl_c_is_answered_and_what_is_known_is_printed(project, slow):
    with project.start("diagnose", *SOURCES, *JOB) as process:
        wait_for(process, "does better with")
        assert "still going on" in project.run("resume", "--network", code=2).stderr
        process.send_signal(signal.SIGINT)
        stdout, stderr = process.communicate()
    assert process.returncode == 130
    assert stderr.index("Stopping.") < stderr.index("To go on")
    assert "Try front==1." in stdout


def test_a_budget_in_time_is_kept(project, slow):
    start = time.monotonic()
    result = project.run("diagnose", *SOURCES, "--budget", "3s", "--json", *JOB, code=None)
    assert not result.json.get("answer", {}).get("confirmed")
    # Without the budget it takes over a minute.
    assert time.monotonic() - start < 30


def test_an_edited_module_or_an_upgrade_stops_a_resume_and_the_answer_stays(project, slow):
    answer = project.run("diagnose", *BRIEFLY, "--json", *JOB).answer
    original = (project.folder / "src/steps.py").read_text()
    project.write("src/steps.py", "pass")
    assert project.run("resume", "--json").answer == answer
    assert "steps.py has changed" in project.run("resume", "--exclude-rate", 0.3, code=2).stderr
    project.write("src/steps.py", original)
    subprocess.run(
        ["uv", "pip", "install", "-q", *SOURCES, "front==1.4"],
        cwd=project.folder,
        env=project.env,
        check=True,
    )
    assert "then 1.3 and now 1.4" in project.run("resume", "--exclude-rate", 0.3, code=2).stderr
    assert project.run("report", "--json").answer == answer
