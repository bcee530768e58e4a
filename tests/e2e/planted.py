"""One bisect whose workload prints everything that a report must not pass on. Several test files read it."""

import functools
import os
import pwd
import socket
from pathlib import Path

from conftest import Project
from wheels import SEGFAULT

TOKEN = "planted-token-value"
PASSWORD = "planted-index-password"
RECIPE_SECRET = "planted-recipe-value"
SECRETS = (TOKEN, PASSWORD, RECIPE_SECRET)
MARKUP = "</script><script>document.title='ran'</script><img src=x onerror=alert(1)>]]>"
USER_AT_HOST = f"{pwd.getpwuid(os.getuid()).pw_name}@{socket.gethostname()}"
HOME_PATH = f"{Path.home()}/private-folder"

WORKLOAD = r"""
import os, sys
for name in ("MY_TOKEN", "MY_INDEX", "DB_PASSWORD", "SAID"):
    print(name, os.environ[name], file=sys.stderr)
sys.stderr.write("```\n@someone #1\n````\n</details>\n")
sys.stderr.buffer.write(b"\x1b[2J\x1b]0;title\x07 \xff\xfe \xef\xbf\xbf \x00 last words\n")
sys.stderr.flush()
import widget
"""


def planted_project(tmp_path_factory, tools):
    """The project, and what its bisect printed."""
    return bisect_once(tmp_path_factory.getbasetemp() / "planted", tools)


@functools.lru_cache(maxsize=None)
def bisect_once(folder, tools):
    folder.mkdir()
    project = Project(folder, tools)
    project.env.update(
        MY_TOKEN=TOKEN,
        MY_INDEX=f"http://me:{PASSWORD}@127.0.0.1:1/simple",
        SAID=f"{MARKUP} {USER_AT_HOST} {HOME_PATH} {PASSWORD}",
    )
    project.releases("widget", ["", "", SEGFAULT, SEGFAULT])
    recipe = project.recipe(
        WORKLOAD,
        about=MARKUP,
        matrix={"widget": "1.0..1.3", "env.DB_PASSWORD": RECIPE_SECRET},
        pass_env=["MY_TOKEN", "MY_INDEX", "SAID"],
    )
    return project, project.run("bisect", recipe, "--good", "widget=1.0", "--bad", "widget=1.3")
