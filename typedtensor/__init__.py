"""Deep learning with shapes, dtypes, devices and tapes that mypy checks."""

import importlib as _importlib
import sys as _sys
import typing as _typing

# mypy imports this package on its way to the plugin, which needs only the shape rules. Loading the run time and NumPy
# would add a quarter of a second to every check, so inside mypy that waits until a name is asked for.
if _typing.TYPE_CHECKING or "mypy.build" not in _sys.modules:
    from typedtensor._public import *  # noqa: F403

if not _typing.TYPE_CHECKING:  # hidden, or a checker would take any name

    def __getattr__(name):
        if name.startswith("_") and name != "__all__":
            raise AttributeError(f"module 'typedtensor' has no attribute {name!r}")
        return getattr(_importlib.import_module("typedtensor._public"), name)
