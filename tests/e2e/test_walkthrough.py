"""The commands of docs/walkthrough.md, as they are written, on real wheels."""

import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from conftest import BINARY

ROOT = Path(__file__).parents[2]


def folder_of_python(project, version):
    """Has crashbisect find or fetch an interpreter, since uv may be forbidden to."""
    code = "import os, sys; open('python.txt', 'w').write(os.path.dirname(os.path.realpath(sys.executable)))"
    flags = ["--in-place", "--python", version, "--with", "six", "--trials", 1]
    project.run("run", *flags, "--", "python", "-c", code)
    return (project.folder / "python.txt").read_text()


@pytest.mark.index
def test_the_walkthrough_leads_from_a_crash_to_an_issue(project):
    commands = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/walkthrough.md").read_text(), re.DOTALL))
    shutil.copy(ROOT / "recipes/rolling-window/rolling_window.py", project.folder)
    path = os.pathsep.join([str(BINARY.parent), folder_of_python(project, "3.8"), project.env["PATH"]])
    shell = subprocess.run(
        ["bash", "-ec", commands],
        cwd=project.folder,
        env={**project.env, "PATH": path},
        capture_output=True,
        text=True,
    )
    assert shell.returncode == 0, shell.stdout + shell.stderr
    issue = (project.folder / "issue.md").read_text()
    assert "since `pandas 1.1.0`, fixed in `pandas 1.1.4`" in issue.splitlines()[0]
    with zipfile.ZipFile(project.folder / "crash.zip") as bundle:
        assert "rolling(" in bundle.read("workload/reduced.py").decode()
