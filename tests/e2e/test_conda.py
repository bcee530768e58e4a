"""Conda environments, through the machine's own conda tool, from a channel that the tests build."""

import hashlib
import io
import json
import os
import platform
import shutil
import subprocess
import sys
import tarfile
from datetime import datetime, timezone

import pytest
from conftest import PYTHON
from mock_index import MockIndex
from wheels import SEGFAULT

CONDA = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
MINOR = "{}.{}".format(*sys.version_info)
SITE = f"lib/python{MINOR}/site-packages"
SUBDIR = "linux-64" if platform.machine() == "x86_64" else "linux-" + platform.machine()
needs_conda = pytest.mark.skipif(not CONDA, reason="needs micromamba, mamba or conda")


class Channel:
    def __init__(self, folder):
        self.folder = folder
        self.records = {}
        # A Python that borrows this one's program and standard library, so that nothing large is packed.
        links = {"bin/python": PYTHON, "bin/python3": PYTHON, f"bin/python{MINOR}": PYTHON}
        config = f"home = {os.path.dirname(PYTHON)}\ninclude-system-site-packages = false\n"
        self.add(
            "python", platform.python_version(), {"pyvenv.cfg": config, f"{SITE}/README": ""}, links=links
        )
        self.add("pip", "1", {"share/pip.txt": ""})

    def add(self, name, version, files, depends=(), links=None, year=2020):
        stamp = int(datetime(year, 1, 1, 12, tzinfo=timezone.utc).timestamp() * 1000)
        record = {"name": name, "version": version, "build": "0", "build_number": 0, "subdir": SUBDIR}
        record.update(depends=list(depends), timestamp=stamp)
        info = {"info/index.json": json.dumps(record), "info/files": "\n".join([*files, *(links or {})])}
        path = self.folder / SUBDIR / f"{name}-{version}-0.tar.bz2"
        path.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(path, "w:bz2") as archive:
            for member, text in {**info, **files}.items():
                entry = tarfile.TarInfo(member)
                entry.size = len(text.encode())
                archive.addfile(entry, io.BytesIO(text.encode()))
            for member, target in (links or {}).items():
                entry = tarfile.TarInfo(member)
                entry.type, entry.linkname = tarfile.SYMTYPE, target
                archive.addfile(entry)
        data = path.read_bytes()
        self.records[path.name] = {**record, "size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
        for subdir, records in ((SUBDIR, self.records), ("noarch", {})):
            (self.folder / subdir).mkdir(exist_ok=True)
            (self.folder / subdir / "repodata.json").write_text(
                json.dumps({"info": {"subdir": subdir}, "packages": records})
            )

    def module(self, name, version, code="", depends=(), conda_name=None, more=None, year=2020):
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        files = {
            f"{SITE}/{name}.py": f"__version__ = {version!r}\n{code}\n",
            f"{SITE}/{name}-{version}.dist-info/METADATA": metadata,
        }
        self.add(conda_name or name, version, {**files, **(more or {})}, ["python", *depends], year=year)


@pytest.fixture
def channel(project):
    return Channel(project.folder / "channel")


def conda_recipe(project, channel, code, conda, environment=None, **keys):
    project.recipe(
        code,
        environment={"channels": [channel.folder.as_uri()], "conda": conda, **(environment or {})},
        **keys,
    )


@needs_conda
def test_a_conda_range_is_bisected_with_the_rest_held_still(project, channel):
    channel.module("sample", "1.0", depends=["tied 1.0", "loose"])
    channel.module("sample", "1.1", SEGFAULT, depends=["tied 1.1", "loose <2"])
    for version in ("1.0", "1.1"):
        channel.module("tied", version)
    for version in ("1.0", "2.0"):
        channel.module("loose", version)
    conda_recipe(project, channel, "import sample", ["sample"])
    answer = project.run(
        "bisect", "recipe.yaml", "--good", "sample=1.0", "--bad", "sample=1.1", "--json"
    ).answer
    assert answer["first_bad"] == {"sample": "1.1"}
    assert answer["moved"] == [{"package": "tied", "from": "1.0", "to": "1.1"}]


@needs_conda
def test_wheels_go_on_top_of_conda_as_on_the_day_with_activation(project, channel):
    activation = {"etc/conda/activate.d/base.sh": 'export BASE_HOME="$CONDA_PREFIX/share"'}
    channel.module("base", "1.0", "origin = 'conda'", conda_name="python-base", more=activation)
    channel.module("base", "2.0", conda_name="python-base", year=2022)
    project.wheel("base", "3.0")
    project.wheel("top", "1.0", requires=["base"])
    project.wheel("top", "2.0", requires=["base>=3"])
    code = """
        import base, os, sys, top
        assert (base.__version__, base.origin) == ("1.0", "conda")
        assert os.environ["BASE_HOME"] == sys.prefix + "/share"
    """
    conda_recipe(
        project, channel, code, ["python-base"], {"as_of": "2021-01-01"}, matrix={"top": ["1.0", "2.0"]}
    )
    result = project.run("run", "recipe.yaml", "--trials", 1, "--json")
    assert result.cell(top="1.0")["outcomes"] == {"pass": 1}
    assert result.cell(top="2.0")["outcomes"] == {"unbuildable": 1}


@needs_conda
def test_a_wheel_replaces_a_package_that_conda_only_brought_along(project, channel):
    channel.module("base", "1.0")
    channel.module("app", "1.0", depends=["base"])
    project.wheel("base", "3.0")
    code = """
        import app, base, importlib.metadata as metadata
        assert [base.__version__] == [d.version for d in metadata.distributions(name="base")] == ["3.0"]
    """
    conda_recipe(project, channel, code, ["app"], matrix={"base": "3.0"})
    users_list = project.write("home/.conda/environments.txt", "/my/own\n")
    project.run("run", "recipe.yaml", "--trials", 1, env={"HOME": str(project.folder / "home")})
    assert users_list.read_text() == "/my/own\n"


@needs_conda
@pytest.mark.parametrize("failing", ["/", f"/{SUBDIR}/", f"/{SUBDIR}/python-"])
def test_a_failing_channel_is_no_verdict(project, channel, failing):
    with MockIndex(channel.folder) as server:
        server.fault = lambda path: 403 if path.startswith(failing) else None
        conda_recipe(project, channel, "pass", ["python"], {"channels": [server.url]})
        result = project.run("run", "recipe.yaml", "--trials", 1, env={"NO_PROXY": "127.0.0.1"}, code=125)
    assert "The channel couldn't be reached" in result.stderr
    assert "unbuildable" not in result.stdout + result.stderr


@needs_conda
def test_a_users_conda_environment_is_copied_and_left_alone(project, channel):
    channel.module("sample", "1.1", more={"lib/native.txt": "beside the site-packages"})
    channel.module("app", "1.0", more={"share/app/data.txt": "kept"})
    project.releases("sample", ["", SEGFAULT])
    prefix = project.folder / "mine"
    create = [
        CONDA,
        "create",
        "-qy",
        "--override-channels",
        "-c",
        channel.folder.as_uri(),
        "-p",
        prefix,
        "sample",
        "app",
    ]
    isolated = {"HOME": str(project.folder), "CONDA_PKGS_DIRS": str(project.folder / "pkgs")}
    subprocess.run(create, env={**project.env, **isolated}, check=True, capture_output=True)
    project.write(
        "job.py", "import app, sample, sys; assert open(sys.prefix + '/share/app/data.txt').read() == 'kept'"
    )

    def state():
        return {path: path.lstat().st_mtime_ns for path in prefix.rglob("*")}

    before = state()
    flags = ["--no-index", "--find-links", project.wheels, "--set", "sample=1.0,1.1", "--trials", 1, "--json"]
    result = project.run("run", *flags, "--", "python", "job.py", env={"CONDA_PREFIX": str(prefix)}, code=1)
    assert [cell["outcomes"] for cell in result.json["cells"]] == [{"pass": 1}, {"crash": 1}]
    assert state() == before


def test_a_missing_conda_is_named_with_its_mend(project, channel):
    conda_recipe(project, channel, "pass", ["python"])
    env = {"PATH": str(project.wheels), "MAMBA_EXE": "", "CONDA_EXE": ""}
    assert "Install micromamba" in project.run("run", "recipe.yaml", env=env, code=125).stderr
