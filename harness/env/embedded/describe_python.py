"""Prints what an interpreter is. Like its neighbours, it runs on Python 3.6 and later."""

import json
import os
import platform
import sys

print(
    json.dumps(
        {
            "executable": os.path.realpath(sys.executable),
            "base_prefix": getattr(sys, "real_prefix", sys.base_prefix),
            "prefix": sys.prefix,
            "version": platform.python_version(),
            "abi": "cp{}{}{}".format(sys.version_info[0], sys.version_info[1], sys.abiflags),
            "build": sys.version,
            "is_cpython": platform.python_implementation() == "CPython",
        }
    )
)
