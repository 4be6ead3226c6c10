"""mypy, started before it is needed. It loads all that it can, and then waits for a line of JSON on its input.

That line holds its arguments and more variables for its environment. An editor so saves a third of each check's time.
"""

import gc
import json
import os
import sys
from importlib import import_module

if __name__ == "__main__":
    gc.disable()  # loading makes no garbage
    from mypy.__main__ import console_entry

    import_module("typedtensor.mypy_plugin.hooks.plugin")
    gc.freeze()
    gc.enable()
    if order := sys.stdin.readline():
        sys.argv[1:], variables = json.loads(order)
        os.environ.update(variables)
        console_entry()
