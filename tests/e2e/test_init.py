"""crashbisect init: the recipes that it drafts must run."""

import pytest


def outcomes(project, recipe, code=0):
    result = project.run(
        "run", recipe, "--json", "--trials", 1, "--no-index", "--find-links", project.wheels, code=code
    )
    (cell,) = result.json["cells"]
    return cell["outcomes"]


def test_a_scripts_recipe_runs_with_its_imports_and_local_modules(project):
    project.wheel("codec", "1.0", "import ctypes\ndef decode(): ctypes.string_at(0)")
    project.write("src/helper.py", "import codec\nread = codec.decode\n")
    project.write("src/repro.py", "import os, helper\nhelper.read()\n")
    project.run("init", "src/repro.py", "-o", "recipes/first.yaml")
    assert outcomes(project, "recipes/first.yaml", code=1) == {"crash": 1}


def test_inline_metadata_decides_what_is_installed(project):
    project.releases("codec", ["OLD = True", "OLD = False"])
    project.write(
        "repro.py",
        """
        # /// script
        # requires-python = ">=3.8"
        # dependencies = ["codec<1.1"]
        # ///
        import codec
        assert codec.OLD
        """,
    )
    project.write("elsewhere/recipe.yaml", project.run("init", "repro.py").stdout)
    assert outcomes(project, "elsewhere") == {"pass": 1}


@pytest.mark.parametrize(
    ("suffix", "source"), [(".py", "import os; os.abort()"), (".sh", "python -c 'import os; os.abort()'")]
)
def test_an_odd_file_name_stays_a_name(project, suffix, source):
    script = project.write("a: \"b\" #c {port} 'é'" + suffix, source)
    project.run("init", script.name, "-o", "recipe.yaml")
    assert outcomes(project, "recipe.yaml", code=1) == {"crash": 1}


def test_a_logs_recipe_runs_and_expects_the_logs_crash(project):
    project.wheel("codec", "1.0")
    project.wheel("codec", "1.1", "raise ImportError")
    check = 'F0304 09:15:02.1 7 a.cc:8] Check failed: rows.size() > "x": # (2 vs. 3)'
    project.write("job.log", f"codec==1.0\n{check}\n")
    project.run("init", "job.log", "-o", "recipe.yaml")
    assert outcomes(project, "recipe.yaml") == {"pass": 1}

    recipe = project.folder / "recipe.yaml"
    draft = recipe.read_text()
    for message, code in [(check, 1), (check.replace("rows", "columns"), 125)]:
        workload = f"import codec, os; print({message!r}); os.abort(); print("
        recipe.write_text(draft.replace("print(", workload))
        assert outcomes(project, recipe, code=code) == {"crash": 1}


def test_a_file_is_never_overwritten(project):
    script = project.write("repro.py", "print(1)\n")
    assert "exists already" in project.run("init", script, "-o", script, code=2).stderr
    assert script.read_text() == "print(1)\n"


def test_bad_input_is_refused_and_leaves_no_file(project):
    project.write("broken.py", "# /// script\n# dependencies = [\n# ///\n")
    project.write("notes.txt", "nothing happened\n")
    project.write("work.ipynb", "{}")
    for name, cause in [
        ("broken.py", "TOML"),
        ("notes.txt", "neither"),
        ("work.ipynb", "nbconvert"),
        ("no.py", "no.py"),
    ]:
        assert cause in project.run("init", name, "-o", "recipe.yaml", code=2).stderr
    assert not (project.folder / "recipe.yaml").exists()
