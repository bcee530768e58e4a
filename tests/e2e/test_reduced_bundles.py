"""The bundle of a reduced script, on the machine that made it."""

import shutil

import pytest
from test_bundle import reproduce, unpacked
from test_diagnose import install
from test_reduce import QUICK, files_of
from wheels import SEGFAULT

# A module that looks at its own name can't be inlined.
NEAR = "import ctypes\ndef crash():\n    if __name__ != '__main__':\n        ctypes.string_at(0)\n"


def assert_replays(project, job):
    """Replays the bundle in each way, which must leave the job's folder as it is."""
    before = files_of(job)
    replayed = project.run("replay", "crash.zip", "--yes", "--trials", 1, code=1)
    assert "The same crash came back." in replayed.stdout
    folder = unpacked(project.folder / "crash.zip")
    looped = reproduce(folder, project.env, "1")
    assert "1 of 1 hit (1 SIGSEGV)" in looped.stdout, looped.stderr
    assert "in place" not in looped.stderr
    assert files_of(job) == before
    return folder


@pytest.mark.parametrize(
    ("script", "imports", "arguments"),
    [
        ("train.py", "import near", ["train.py"]),
        ("src/train.py", "import near", ["src/train.py"]),
        ("src/train.py", "import near", ["--no-isolation", "src/train.py"]),
        ("src/train.py", "from src import near", ["-m", "src.train"]),
        ("src/train.py", "from . import near", ["-m", "src.train"]),
    ],
)
def test_it_replays_with_the_folder_present_changed_and_gone(project, script, imports, arguments):
    job = project.folder / "job"
    train = project.write(f"job/{script}", f"{imports}  # crashbisect: keep\nprint(1)\nnear.crash()\n")
    near = train.with_name("near.py")
    near.write_text(NEAR)
    flags = [word for word in arguments if word.startswith("--")]
    command = ["python", "-S", *arguments[len(flags) :]]
    assert project.run("reduce", "--json", *flags, "--", *command, cwd=job).json["reduction"]["modules"]
    project.run("report", "--bundle", "crash.zip")
    folder = assert_replays(project, job)
    project.run("run", folder / "recipe.yaml", "--trials", 1, code=1)

    for changed in (train, near, train.with_name("reduced.py"), job / "reduced.py"):
        changed.write_text("def crash(): pass\n")
    assert_replays(project, job)
    shutil.rmtree(job)
    assert_replays(project, job)
    assert not job.exists()


def test_it_finds_the_neighbours_that_reduce_could_not_see(project):
    job = project.folder / "job"
    project.write("job/src/near.py", NEAR)
    project.write("job/src/name.txt", "near")
    project.write("job/function.txt", "crash")
    code = """
        import os
        name = open(os.path.dirname(__file__) + "/name.txt").read()
        getattr(__import__(name), open("function.txt").read())()
    """
    project.write("job/src/train.py", code)
    project.run("reduce", "--", *QUICK, "src/train.py", cwd=job)
    project.run("report", "--bundle", "crash.zip")
    before = files_of(job)
    assert "came back" in project.run("replay", "crash.zip", "--yes", "--trials", 1, code=1).stdout
    folder = unpacked(project.folder / "crash.zip")
    assert "IN_PLACE=1" in reproduce(folder, project.env, "1").stderr
    assert "1 of 1 hit" in reproduce(folder, {**project.env, "IN_PLACE": "1"}, "1").stdout
    assert files_of(job) == before


def test_that_of_a_recipe_with_a_checkout_replays(project):
    job = project.folder / "job"
    project.write("job/src/near.py", NEAR)
    project.write("job/src/train.py", "import near  # crashbisect: keep\nprint(1)\nnear.crash()\n")
    project.write("recipe.yaml", "format: 1\nname: a\nworkload: {script: job/src/train.py, cwd: job}\n")
    project.run("reduce", "recipe.yaml")
    project.run("report", "--bundle", "crash.zip")
    assert_replays(project, job)


def test_that_of_a_diagnosis_replays(project):
    project.releases("front", ["def work(): pass", f"def work(): {SEGFAULT}"])
    install(project, "front==1.1")
    job = project.folder / "job"
    near = project.write("job/src/near.py", "import front\nif __name__ != '__main__':\n    front.work()\n")
    project.write("job/src/train.py", "print(1)\nimport near  # crashbisect: keep\n")
    flags = ["--no-index", "--find-links", project.wheels, "--env", project.folder / ".venv", "--quick"]
    result = project.run("diagnose", *flags, "--json", "--", "python", "src/train.py", cwd=job)
    assert list(result.json["reduction"]["modules"]) == ["src/near.py"]
    project.run("report", "--bundle", "crash.zip")
    assert_replays(project, job)
    near.write_text("")
    assert_replays(project, job)
    shutil.rmtree(job)
    assert_replays(project, job)
