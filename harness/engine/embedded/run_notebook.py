"""Runs a notebook's code cells in order, in this process. Usage: run_notebook.py NOTEBOOK [ARGUMENT...]

It needs no Jupyter. Shell lines are left out, since `!pip install` would change the versions under test.
"""

import ast
import json
import linecache
import os
import re
import sys
import types
from typing import Iterator

# The cell magics whose body is Python.
PYTHON_CELLS = ("%%time", "%%timeit", "%%capture", "%%prun")


def python_for(line: str) -> str:
    """What a line of a notebook does to the process, without IPython."""
    magic = re.match(r"(\s*)[%!](\S*)\s*(.*)", line)
    if not magic:
        return line
    indent, name, rest = magic.groups()
    setting = re.match(r"(\w+)[= ]\s*(.*)", rest)
    if name == "env" and setting:
        return indent + "import os; os.environ[{!r}] = {!r}".format(*setting.groups())
    if name == "cd":
        return indent + f"import os; os.chdir({rest!r})"
    return indent + (rest if name == "time" else "pass")


def code_cells(notebook: str) -> Iterator[str]:
    for cell in json.loads(notebook)["cells"]:
        text = "".join(cell["source"]).strip("\n")
        if cell["cell_type"] != "code" or (text.startswith("%%") and text.split()[0] not in PYTHON_CELLS):
            continue
        try:
            ast.parse(text)
        except SyntaxError:
            text = "\n".join(map(python_for, text.split("\n")))
        yield text + "\n"


def run(path: str) -> None:
    try:
        with open(path, encoding="utf-8-sig") as file:
            cells = list(code_cells(file.read()))
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"{path} can't be read as a notebook of format 4: {type(error).__name__}: {error}")
    module = types.ModuleType("__main__")
    module.__dict__["display"] = print
    sys.modules["notebook_runner"], sys.modules["__main__"] = sys.modules["__main__"], module
    for number, text in enumerate(cells, 1):
        name = f"{os.path.abspath(path)}#cell{number}"
        linecache.cache[name] = (len(text), None, text.splitlines(True), name)
        code = compile(text, name, "exec", getattr(ast, "PyCF_ALLOW_TOP_LEVEL_AWAIT", 0))
        awaitable = eval(code, module.__dict__)
        if awaitable is not None:
            import asyncio

            if "_notebook_loop" not in module.__dict__:
                module.__dict__["_notebook_loop"] = asyncio.new_event_loop()
            module.__dict__["_notebook_loop"].run_until_complete(awaitable)


if __name__ == "__main__":
    del sys.argv[0]
    sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
    run(sys.argv[0])
