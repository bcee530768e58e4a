"""Builds small wheels, so that tests need no package index."""

import base64
import hashlib
import zipfile
from pathlib import Path

SEGFAULT = "import ctypes; ctypes.string_at(0)"


def undated(name):
    """A zip's member without a time, so that a wheel always has the hash that stored results name."""
    member = zipfile.ZipInfo(name)
    member.external_attr = 0o600 << 16
    return member


def build_wheel(folder, name, version, code="", requires=(), files=None, tag="py3-none-any", python=None):
    """Writes a wheel whose one module holds `code`, and returns its path."""
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    metadata += [f"Requires-Python: {python}"] if python else []
    metadata += [f"Requires-Dist: {requirement}" for requirement in requires]
    content = {
        f"{module}/__init__.py": f"__version__ = {version!r}\n{code}\n",
        f"{info}/METADATA": "\n".join(metadata) + "\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: true\nTag: {tag}\n",
        **(files or {}),
    }
    path = Path(folder) / f"{module}-{version}-{tag}.whl"
    path.parent.mkdir(parents=True, exist_ok=True)
    record = []
    with zipfile.ZipFile(path, "w") as wheel:
        for member, data in content.items():
            data = data.encode() if isinstance(data, str) else data
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
            record.append(f"{member},sha256={digest},{len(data)}")
            wheel.writestr(undated(member), data)
        wheel.writestr(undated(f"{info}/RECORD"), "\n".join([*record, f"{info}/RECORD,,"]) + "\n")
    return path


def every_nth(n, action=SEGFAULT):
    """Module code that does `action` in every nth trial of its release: flaky, yet repeatable.

    It counts in the folder that the variable COUNTERS names.
    """
    return f"""
import os
_path = os.path.join(os.environ["COUNTERS"], __name__ + __version__)
_counter = os.open(_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
os.write(_counter, b".")
if os.lseek(_counter, 0, os.SEEK_CUR) % {n} == {n // 2}:
    {action}
"""
