"""Lists the installed packages that some Python texts neither import nor get as a dependency, for `reduce`.

Standard input is the texts as a JSON list. Each name that it prints ends in NUL. It imports none of them.
"""

import ast
import json
import re
import sys
from typing import Iterator, List

try:
    from importlib.metadata import distributions
except ImportError:  # before Python 3.8
    sys.exit()


def normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def imported_modules(text: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.partition(".")[0]


def unused_packages(texts: List[str]) -> List[str]:
    modules = {module for text in texts for module in imported_modules(text)}
    installed = {normalized(package.metadata["Name"] or ""): package for package in distributions()}
    needed = [
        name
        for name, package in installed.items()
        if not package.files or any(file.parts[0].partition(".")[0] in modules for file in package.files)
    ]
    for name in needed:
        for requirement in installed[name].requires or []:
            other = normalized(re.split(r"[^\w.-]", requirement)[0])
            if other in installed and other not in needed and not re.search(r"\bextra\s*==", requirement):
                needed.append(other)
    return sorted(set(installed) - set(needed))


if __name__ == "__main__":
    names = unused_packages(json.loads(sys.stdin.buffer.read().decode()))
    sys.stdout.write("".join(name + "\0" for name in names))
