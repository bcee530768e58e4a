"""An index that misbehaves stops the run with a message. It never becomes a verdict on a version."""

import os
import signal
import socket
import subprocess
import time

import pytest
from conftest import BINARY
from mock_index import MockIndex
from wheels import SEGFAULT, build_wheel

IMPATIENT = {"UV_HTTP_RETRIES": "0"}


@pytest.fixture
def index(project):
    project.releases("sample", ["", SEGFAULT])
    project.write("job.py", "import sample")
    project.env = {name: value for name, value in project.env.items() if not name.startswith(("UV_", "PIP_"))}
    with MockIndex(project.wheels) as server:
        # Only the mock is ever asked, whatever this machine's settings are.
        project.env.update(UV_NO_CONFIG="1", PIP_CONFIG_FILE=os.devnull, PIP_INDEX_URL=f"{server.url}/simple")
        project.env["NO_PROXY"] = "127.0.0.1"
        yield server


def command(versions="1.0..1.1"):
    return [
        "run",
        "--json",
        "--trials",
        1,
        "--with",
        "sample",
        "--set",
        f"sample={versions}",
        "--",
        "python",
        "job.py",
    ]


def outcomes(result):
    return [cell["outcomes"] for cell in result.json["cells"]]


def assert_stops(project, words, env=IMPATIENT):
    result = project.run(*command(), env=env, code=125)
    assert words in result.stderr
    assert "unbuildable" not in result.stdout + result.stderr


def assert_recovers(project, index):
    index.fault = lambda path: None
    assert outcomes(project.run(*command(), code=1)) == [{"pass": 1}, {"crash": 1}]


@pytest.mark.parametrize("status", [401, 403, 429, 500])
def test_a_refused_listing_is_an_error(project, index, status):
    index.fault = lambda path: status
    assert_stops(project, f"answers {status}")


@pytest.mark.parametrize("status", [401, 403, 503])
def test_a_refused_dependency_is_no_verdict(project, index, status):
    project.wheel("sample", "1.0", requires=["base"])
    project.wheel("base", "1.0")
    index.fault = lambda path: status if path == "/simple/base/" else None
    assert_stops(project, str(status))
    assert_recovers(project, index)


@pytest.mark.parametrize("fault", [404, 429, "cut"])
def test_a_failed_download_is_no_verdict(project, index, fault):
    index.fault = lambda path: fault if path.endswith("1.0-py3-none-any.whl") else None
    assert_stops(project, "try again later")
    assert_recovers(project, index)


def test_an_index_that_is_down_or_silent_is_an_error(project, index):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unlistening.getsockname()[1]}/simple"
        assert_stops(project, address, {**IMPATIENT, "PIP_INDEX_URL": address})
    index.fault = lambda path: "slow"
    assert_stops(project, "Timeout", {**IMPATIENT, "UV_HTTP_TIMEOUT": "1"})


def test_a_passing_fault_is_tried_again(project, index):
    index.fault = lambda path: 429 if len(index.requests) == 1 else None
    assert outcomes(project.run(*command(), code=1)) == [{"pass": 1}, {"crash": 1}]
    assert index.requests[:2] == ["/simple/sample/"] * 2


def test_a_corrupt_wheel_is_unbuildable_only_until_it_is_mended(project, index):
    project.wheel("sample", "1.0").write_text("not a zip file, and long enough to look for one's end in")
    assert outcomes(project.run(*command(), code=1)) == [{"unbuildable": 1}, {"crash": 1}]
    project.wheel("sample", "1.0")
    assert_recovers(project, index)


def test_ctrl_c_ends_the_wait_for_an_index(project, index):
    index.fault = lambda path: "slow"
    with project.start(*command(), env={"UV_HTTP_TIMEOUT": "600"}) as process:
        while not index.requests and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 130


def test_credentials_from_pip_conf_are_used_but_never_kept(project, index):
    index.login = b"me:hunter2hunter2"
    url = index.url.replace("//", "//me:hunter2hunter2@")
    del project.env["PIP_INDEX_URL"]
    project.env["PIP_CONFIG_FILE"] = str(project.write("pip.conf", f"[global]\nindex-url = {url}/simple\n"))
    index.fault = lambda path: 500 if path.endswith(".whl") else None
    assert "hunter2" not in project.run(*command(), env=IMPATIENT, code=125).stderr
    assert_recovers(project, index)
    kept = [path for folder in (project.cache, project.results) for path in folder.rglob("*")]
    assert not [
        path for path in kept if path.is_file() and not path.is_symlink() and b"hunter2" in path.read_bytes()
    ]


def test_a_date_applies_where_the_index_has_dates_and_is_noted_where_not(project, index):
    keys = {"pip": ["sample"], "as_of": "2020-06-01", "find_links": [], "no_index": False}
    project.recipe("import sample", environment=keys)
    assert "no upload dates" in project.run("run", "recipe.yaml", "--trials", 1, code=1).stderr
    index.dates = {"sample-1.0-py3-none-any.whl": "2020-06-01", "sample-1.1-py3-none-any.whl": "2020-06-02"}
    project.run("run", "recipe.yaml", "--trials", 1, "--cache", project.folder / "another")


def test_a_full_disk_is_no_verdict(project, index):
    project.wheel("sample", "1.0", files={"sample/large.bin": bytes(4 << 20)})
    project.cache.mkdir()
    mount = 'mount -t tmpfs -o size=1m tmpfs "$CRASHBISECT_CACHE" && exec "$@"'
    small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if subprocess.run([*small_disk, "true"], env=project.env, capture_output=True).returncode != 0:
        pytest.skip("needs a mount namespace")
    arguments = [*small_disk, BINARY, *map(str, command())]
    result = subprocess.run(arguments, env=project.env, cwd=project.folder, capture_output=True, text=True)
    assert result.returncode == 125 and "The disk is full" in result.stderr
    assert "unbuildable" not in result.stdout + result.stderr


def test_a_python_that_cant_be_had_is_an_error(project, index):
    (project.folder / "bin").mkdir()
    conda = project.write(
        "bin/micromamba", "#!/bin/sh\necho 'Could not solve for environment specs' >&2\nexit 1\n"
    )
    conda.chmod(0o755)
    env = {"UV_PYTHON_DOWNLOADS": "never", "PATH": f"{conda.parent}:{project.env['PATH']}"}
    result = project.run("run", "--python", "3.99", *command()[1:], env=env, code=125)
    assert "Python 3.99 isn't on this machine" in result.stderr


def test_a_projects_indexes_and_the_statuses_that_they_ignore_are_used(project, index, tmp_path):
    (tmp_path / "own").mkdir()
    build_wheel(tmp_path / "own", "tied", "1.0", requires=["sample"])
    project.wheel("tied", "1.0", SEGFAULT)
    del project.env["UV_NO_CONFIG"]
    project.env.update(XDG_CONFIG_HOME=str(tmp_path), XDG_CONFIG_DIRS=str(tmp_path))
    project.write("uv/uv.toml", "")
    with MockIndex(tmp_path / "own") as own, MockIndex(tmp_path / "own") as closed:
        closed.fault = lambda path: 401
        project.write(
            "pyproject.toml",
            f"""
            [tool.uv]
            sources = {{tied = {{index = "own"}}}}
            index = [{{name = "own", url = "{own.url}/simple", explicit = true}},
                     {{url = "{closed.url}/simple", ignore-error-codes = [401]}}]
            """,
        )
        matrix = ["--set", "tied=1.0", "--set", "sample=1.0"]
        result = project.run(
            "run", "--json", "--trials", 1, *matrix, "--", "python", "-c", "import tied, sample"
        )
    assert result.json["cells"][0]["outcomes"]["pass"] == 1
    assert "/simple/sample/" in closed.requests
    assert "/simple/sample/" not in own.requests


def test_a_missing_package_says_where_it_was_sought_and_a_missing_wheel_what_to_do(project, index):
    refusal = project.run("run", "--set", "nothing=1.0", "--", "python", "job.py", code=2)
    assert f"looked in {index.url}/simple" in refusal.stderr
    result = project.run("run", "--with", "nothing", "--", "python", "job.py", code=None)
    assert f"{index.url}/simple" in result.stdout + result.stderr
    project.write("sources/unbuilt-1.0.tar.gz", "")
    flags = ["--find-links", "sources", "--set", "unbuilt=1.0"]
    result = project.run("run", *flags, "--", "python", "job.py", code=None)
    assert "--build-from-source unbuilt" in " ".join((result.stdout + result.stderr).split())
