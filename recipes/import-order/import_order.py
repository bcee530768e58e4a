"""Import the modules named, in the order given."""

import importlib
import sys

for name in sys.argv[1:]:
    importlib.import_module(name)
    print("imported", name)
