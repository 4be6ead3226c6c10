"""`tt.compile`. A call goes through these modules in turn.

| module | its job |
| --- | --- |
| `function`, `cache`, `budget` | find the replay that fits a call, or decide whether to make one |
| `arguments` | tells one signature from another |
| `replayable`, `capture` | run the Python function on stand-ins, and list its primitives as a `graph` |
| `guards`, `tracer`, `reads` | note what Python state the graph depends on, and check it before a replay |
| `results`, `tapes` | note how to make the returned value again, with its tapes |
| `subexpressions` | drops the nodes that repeat earlier ones |
| `scatters` | joins a scatter with the gathers and maps that feed it |
| `folding`, `weights` | for inference, fold norms into convolutions and keep what depends on weights alone |
| `lowering` | turns the graph into `tasks`: formulas and launches, on buffers with strides |
| `fusion`, `maps`, `rows`, `halves` | drop dead work and join the rest |
| `slopes`, `inlining` | choose between storing a value and computing it again |
| `launches`, `in_place`, `planner`, `program` | turn the tasks into launches, place each buffer, and run them |

`debugging` compares one capture with the next, and `interpreter` stands in for `program` where nothing can be built.
"""

from typedtensor._compile.function import compile

__all__ = ["compile"]
