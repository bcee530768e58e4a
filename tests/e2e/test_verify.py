"""crashbisect verify: releases, nightlies, wheels and checkouts as candidates."""

import pytest
from wheels import SEGFAULT, build_wheel, every_nth

# Few trials are enough here; tests/stages has the statistics.
QUICK = ("--exclude-rate", "0.5", "--confidence", "0.9", "--json")

BACKEND = """
import shutil
def build_wheel(wheel_directory, *_, **__):
    shutil.copy("lib-1.0-py3-none-any.whl", wheel_directory)
    return "lib-1.0-py3-none-any.whl"
"""


@pytest.fixture
def crashed(project):
    """A project whose latest run crashed with lib 1.0."""
    project.releases("lib", [SEGFAULT, every_nth(4), "", "import os; os.abort()", "import missing"])
    project.recipe("import lib", matrix={"lib": "1.0"})
    project.run("run", "recipe.yaml", "--trials", 2, code=1)
    return project


def test_each_kind_of_release_gets_its_verdict(crashed):
    for version, status, code in [
        ("1.1", "still-there", 1),
        ("1.3", "other-crash", 1),
        ("1.4", "inconclusive", 125),
        ("1.2", "fixed", 0),
    ]:
        verdict = crashed.run("verify", "--try", f"lib={version}", *QUICK, code=code).json["verdict"]
        assert (verdict["status"], verdict["candidate"]["point"]) == (status, {"lib": version})
    assert verdict["bad"]["hits"] == verdict["bad"]["trials"] >= 3
    assert verdict["excluded_rate"] <= 0.5
    assert "Fixed in `lib 1.2`" in crashed.run("report", "--format", "md").stdout


def test_a_wheel_may_have_the_bad_version_and_be_rebuilt_in_place(crashed):
    for code, status in [(SEGFAULT, "still-there"), ("", "fixed")]:
        build_wheel(crashed.folder / "dist", "lib", "1.0", code)
        result = crashed.run("verify", "--try", "dist/lib-1.0-py3-none-any.whl", *QUICK, code=None)
        assert result.json["verdict"]["status"] == status


def test_a_checkout_is_built_in_a_copy(crashed):
    build_wheel(crashed.folder / "src", "lib", "1.0")
    crashed.write("src/backend.py", BACKEND)
    crashed.write(
        "src/pyproject.toml",
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    )
    before = sorted((crashed.folder / "src").rglob("*"))
    assert crashed.run("verify", "--try", "src", *QUICK).json["verdict"]["status"] == "fixed"
    assert sorted((crashed.folder / "src").rglob("*")) == before


def test_the_latest_nightly_comes_with_the_nightlies_that_it_needs(crashed):
    index = crashed.folder / "nightlies"
    for name, requires in [("lib", ["core>=2.0.dev1"]), ("core", [])]:
        wheel = build_wheel(index / name, name, "2.0.dev20240102", requires=requires)
        (index / name / "index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')
    result = crashed.run("verify", "--try", "lib=latest", "--pre", "--extra-index", index, *QUICK)
    assert result.json["verdict"]["candidate"]["point"] == {"lib": "2.0.dev20240102"}


def test_a_wrong_candidate_is_refused(crashed):
    crashed.write("notes.txt", "")
    for candidate, cause in [
        ("lib=1.0", "is the point that crashes"),
        ("lib=7", "no release 7"),
        ("lib", "neither PACKAGE=VERSION"),
        ("notes.txt", "isn't named like a wheel"),
        ("counters", "no pyproject.toml"),
        ("other=wheels/lib-1.2-py3-none-any.whl", "not of other"),
    ]:
        assert cause in crashed.run("verify", "--try", candidate, code=2).stderr
    assert "--try" in crashed.run("verify", code=2).stderr
