"""Runs a command without namespaces and the like, as Docker's default profile does.

Usage: like_docker.py [--no-ptrace] [--no-seccomp] COMMAND...
"""

import ctypes
import errno
import os
import platform
import struct
import sys

NUMBERS = {
    "x86_64": {"unshare": 272, "mount": 165, "setns": 308, "clone": 56, "ptrace": 101, "seccomp": 317},
    "aarch64": {"unshare": 97, "mount": 40, "setns": 268, "clone": 220, "ptrace": 117, "seccomp": 277},
}[platform.machine()]
CLONE3, PIDFD_GETFD, NEW_NAMESPACES = 435, 438, 0x7E020000
LOAD, IF_EQUAL, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x45, 0x06
ALLOW, FAIL = 0x7FFF0000, 0x50000

command = sys.argv[1:]
denied = {NUMBERS[name]: errno.EPERM for name in ("unshare", "mount", "setns")}
denied.update({PIDFD_GETFD: errno.EPERM, CLONE3: errno.ENOSYS})
while command[0].startswith("--no-"):
    denied[NUMBERS[command.pop(0)[len("--no-") :]]] = errno.EPERM

program = [(LOAD, 0, 0, 0)]
for number, error in denied.items():
    program += [(IF_EQUAL, 0, 1, number), (RETURN, 0, 0, FAIL | error)]
program += [(IF_EQUAL, 0, 3, NUMBERS["clone"]), (LOAD, 0, 0, 16), (IF_ANY_BIT, 0, 1, NEW_NAMESPACES)]
program += [(RETURN, 0, 0, FAIL | errno.EPERM), (RETURN, 0, 0, ALLOW)]

code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
libc = ctypes.CDLL(None)
NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER = 38, 22, 2
assert libc.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0) == 0
assert libc.prctl(SET_SECCOMP, FILTER, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0) == 0
os.execvp(command[0], command)
