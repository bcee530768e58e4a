"""Makes random calls on files, and prints each result. A private view must give those of a real folder.

Usage: random_file_calls.py make|change SEED
"make" fills the working folder with the files to start from.
"""

import errno
import os
import random
import shutil
import stat
import sys

action, seed = sys.argv[1:]
chance = random.Random(seed)
NAMES = "abcd"
TOP = os.getcwd()


def any_path():
    parts = chance.choices(NAMES, k=chance.choice([1, 1, 2, 2, 3]))
    if chance.random() < 0.1:
        parts.insert(0, ".")
    return (TOP + "/" if chance.random() < 0.3 else "") + "/".join(parts)


def make(folder, depth):
    for name in NAMES:
        path = os.path.join(folder, name)
        kind = chance.choice(["file", "file", "link", "nothing"] + ["folder"] * (4 - 2 * depth))
        if kind == "file":
            write(path, "w")
        elif kind == "link":
            os.symlink(any_path(), path)
        elif kind == "folder":
            os.mkdir(path)
            make(path, depth + 1)


def write(path, mode):
    with open(path, mode) as file:
        file.write(str(chance.randrange(1000)))


def read(path):
    with open(path) as file:
        return file.read()


def describe(status):
    return stat.filemode(status.st_mode), stat.S_ISREG(status.st_mode) and status.st_size


def in_folder(path, call):
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return call(folder)
    finally:
        os.close(folder)


def change_mode_of_open_file(path):
    with open(path) as file:
        os.fchmod(file.fileno(), chance.choice([0o644, 0o600]))


def is_same_when_opened(path):
    file = os.open(path, os.O_RDONLY)
    try:
        return os.path.samestat(os.stat(path), os.fstat(file))
    finally:
        os.close(file)


def set_time(path):
    os.utime(path, (1000, 2000))
    return os.stat(path).st_mtime


def tree(folder):
    return [
        (entry.name, tree(entry.path) if entry.is_dir(follow_symlinks=False) else content(entry))
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name)
    ]


def content(entry):
    return "-> " + os.readlink(entry.path) if entry.is_symlink() else read(entry.path)


CALLS = {
    "write": lambda path, _: write(path, chance.choice(["w", "a", "x", "r+"])),
    "read": lambda path, _: read(path),
    "stat": lambda path, _: describe(os.stat(path + chance.choice(["", "", "/", "/."]))),
    "lstat": lambda path, _: describe(os.lstat(path)),
    "access": lambda path, _: os.access(path, os.W_OK),
    "list": lambda path, _: sorted(os.listdir(path)),
    "mkdir": lambda path, _: os.mkdir(path),
    "makedirs": lambda path, _: os.makedirs(path, exist_ok=True),
    "rmdir": lambda path, _: os.rmdir(path),
    "unlink": lambda path, _: os.unlink(path),
    "rmtree": lambda path, _: shutil.rmtree(path) if chance.random() < 0.3 else None,
    "rename": os.rename,
    "replace": os.replace,
    "symlink": lambda path, other: os.symlink(other, path),
    "link": lambda path, other: os.link(path, other, follow_symlinks=False),
    "readlink": lambda path, _: os.readlink(path),
    "realpath": lambda path, _: os.path.realpath(path, strict=True),
    "truncate": lambda path, _: os.truncate(path, chance.choice([0, 1])),
    "chmod": lambda path, _: os.chmod(path, chance.choice([0o755, 0o700])),
    "fchmod": lambda path, _: change_mode_of_open_file(path),
    "utime": lambda path, _: set_time(path),
    "copy": lambda path, other: shutil.copy2(path, other),
    "same": lambda path, _: is_same_when_opened(path),
    "statat": lambda path, _: in_folder(path, lambda folder: describe(os.lstat("a", dir_fd=folder))),
    "mkdirat": lambda path, _: in_folder(path, lambda folder: os.mkdir("b", dir_fd=folder)),
    "up": lambda path, _: in_folder(path, lambda folder: os.access("../c", os.F_OK, dir_fd=folder)),
    "name": lambda path, _: in_folder(path, lambda folder: os.readlink(f"/proc/self/fd/{folder}")),
}

if action == "make":
    make(".", 0)
    sys.exit()
for _ in range(150):
    name, path, other = chance.choice(sorted(CALLS)), any_path(), any_path()
    try:
        result = CALLS[name](path, other)
    except OSError as error:
        # Where a call has several faults, which one it reports may differ.
        result = "fails" if name in ("rename", "replace", "link") else errno.errorcode.get(error.errno)
    print(f"{name} {path} {other} {result}".replace(TOP, "TOP"))
print(str(tree(".")).replace(TOP, "TOP"))
