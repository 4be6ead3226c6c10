"""`tt.compile`. A call goes through these modules in turn.

| module | its job |
| --- | --- |
| `function` | finds the replay that fits a call, or has one made |
| `arguments`, `trees` | tell one signature from another |
| `replayable`, `capture`, `recorder` | run the Python function on stand-ins, and list its work as a `graph` |
| `diversion` | puts the recorder in the back ends' place |
| `guards`, `tracer`, `reads` | note what Python state the graph depends on, and check it before a replay |
| `results`, `tapes` | note how to make the returned value again, with its tapes |
| `fusion`, `maps`, `slopes` | drop dead work and join the rest |
| `program`, `lowering`, `planner` | turn the graph into launches, and give each buffer its place |
"""

from typedtensor._compile.function import compile

__all__ = ["compile"]
