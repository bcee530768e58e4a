"""Works on the packages that some Python texts import, and their dependencies, for `reduce`. It imports none.

Standard input is a JSON list: an action, and the texts. "unused" prints the other installed packages, each
ending in NUL. "compile" writes the bytecode of the used ones, which an isolated trial can't keep.
"""

import ast
import compileall
import json
import re
import sys
from typing import Dict, Iterator, List

try:
    from importlib.metadata import Distribution, distributions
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


def used_packages(texts: List[str], installed: Dict[str, Distribution]) -> List[str]:
    modules = {module for text in texts for module in imported_modules(text)}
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
    return needed


def main() -> None:
    action, *texts = json.loads(sys.stdin.buffer.read().decode())
    installed = {normalized(package.metadata["Name"] or ""): package for package in distributions()}
    used = used_packages(texts, installed)
    if action == "unused":
        sys.stdout.write("".join(name + "\0" for name in sorted(set(installed) - set(used))))
        return
    for file in (file for name in used for file in installed[name].files or []):
        if file.suffix == ".py" and not {"tests", ".."} & set(file.parts):
            compileall.compile_file(str(file.locate()), quiet=2)


if __name__ == "__main__":
    main()
