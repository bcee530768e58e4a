"""Finds a script's text, and that of the local modules that it imports, for `reduce`. It runs none of them.

Standard input is a JSON list: the script's name, the folder to look in (or ""), and then the name and text of
each file that is already known. It prints each file's name and text, the script first; each ends in NUL.
If a file can't be used it prints only the reason. A notebook NAME.ipynb becomes the script NAME.ipynb.py.
"""

import ast
import json
import os
import posixpath
import sys
import tokenize
from typing import Dict, Iterator, List, Optional

from run_notebook import code_cells


def imported_paths(name: str, text: str, roots: List[str]) -> Iterator[str]:
    """Every path, less its ending, that the imports of a file might mean."""
    for node in ast.walk(ast.parse(text, name)):
        if not isinstance(node, (ast.Import, ast.ImportFrom)):
            continue
        level = getattr(node, "level", 0)
        prefix = (getattr(node, "module", None) or "").split(".")
        for root in [posixpath.join(name, *[".."] * level)] if level else roots:
            for alias in node.names:
                parts = [part for part in prefix + alias.name.split(".") if part]
                for count in range(1, len(parts) + 1):
                    yield posixpath.normpath(posixpath.join(root, *parts[:count]))


def find_sources(script: str, folder: str, known: Dict[str, str]) -> Dict[str, str]:
    def read(name: str) -> Optional[str]:
        path = os.path.join(folder, name)
        if name in known or not folder or name.startswith("..") or not os.path.isfile(path):
            return known.get(name, "").lstrip("\ufeff").replace("\r\n", "\n") if name in known else None
        with tokenize.open(path) as file:
            return file.read()

    text = read(script)
    if text is None:
        raise FileNotFoundError("there is no file " + os.path.join(folder, script))
    files = {script + ".py": "".join(code_cells(text))} if script.endswith(".ipynb") else {script: text}
    names = list(files)
    for name in names:
        for path in imported_paths(name, files[name], [posixpath.dirname(script), ""]):
            for module in (path + "/__init__.py", path + ".py"):
                text = None if module in files else read(module)
                if text is not None:
                    files[module] = text
                    names.append(module)
    return files


def main() -> None:
    script, folder, *texts = json.loads(sys.stdin.buffer.read().decode())
    try:
        files = find_sources(script, folder, dict(zip(texts[::2], texts[1::2])))
        fields = [field for file in files.items() for field in file]
    except SyntaxError as error:
        fields = [f"{error.filename}:{error.lineno}: the job's Python can't parse it: {error.msg}"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        fields = [f"{script} or a module of it can't be read: {error}"]
    sys.stdout.buffer.write("".join(field + "\0" for field in fields).encode())


if __name__ == "__main__":
    main()
