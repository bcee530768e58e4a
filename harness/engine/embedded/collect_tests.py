"""Lists the tests that a pytest command would run, for `reduce`.

Standard input is the command as a JSON list. It prints fields that end in NUL: the command without the paths
and tests that it names, an empty field, and the tests in their order. On failure it prints only the reason.
"""

import json
import os
import subprocess
import sys
import tempfile
from typing import List

# A test's id is relative to pytest's root folder, and its command line wants it relative to the current one.
PLUGIN = """
import json, os

def pytest_collection_finish(session):
    config = session.config
    paths = [os.path.relpath(str(getattr(item, "path", None) or item.fspath)) for item in session.items]
    tests = [path + "".join(item.nodeid.partition("::")[1:]) for path, item in zip(paths, session.items)]
    shuffled = config.pluginmanager.hasplugin("randomly")
    with open(os.path.join(os.path.dirname(__file__), "tests.json"), "w") as file:
        json.dump([tests, config.option.file_or_dir or [], shuffled], file)
"""


def collect(command: List[str], folder: str) -> List[str]:
    with open(os.path.join(folder, "crashbisect_collect.py"), "w") as file:
        file.write(PLUGIN)
    variables = dict(os.environ, PYTHONDONTWRITEBYTECODE="1")
    variables["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), variables.get("PATH", "")])
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [variables.get("PYTHONPATH"), folder]))
    options = ["--collect-only", "-q", "-p", "crashbisect_collect", "-o", "cache_dir=" + folder]
    process = subprocess.Popen(
        command + options, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    last_lines = process.communicate()[0].decode(errors="replace").strip().splitlines()[-3:]
    listing = os.path.join(folder, "tests.json")
    tests, named, shuffled = [], [], False
    if os.path.exists(listing):
        with open(listing) as file:
            tests, named, shuffled = json.load(file)
    if not tests:
        return ["pytest collected no tests: " + " ".join(last_lines)]
    rest = command[::-1]
    for word in (word for word in named if word in command):
        rest.remove(word)
    return [*rest[::-1], *(["-p", "no:randomly"] if shuffled else []), "", *tests]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        try:
            fields = collect(json.loads(sys.stdin.buffer.read().decode()), folder)
        except OSError as error:
            fields = [f"pytest can't be started: {error}"]
    sys.stdout.buffer.write("".join(field + "\0" for field in fields).encode())


if __name__ == "__main__":
    main()
