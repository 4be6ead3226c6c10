"""The tensors that outlive a dry run. No back end may ever be handed one."""

import gc
import weakref
from collections.abc import Iterator

from typedtensor._core.tensor import NoValues, TensorBase, live_tensors
from typedtensor._dry_run.values import hollow_of
from typedtensor._kernels.buffer import Buffer

_MOST_FILLED = 2**24
_put_away: weakref.WeakValueDictionary[int, TensorBase] = weakref.WeakValueDictionary()


def bring_back(run: object) -> None:
    """Let a run use what earlier ones have left."""
    for reference in _put_away.valuerefs():
        if (x := reference()) is not None and isinstance(data := x._data, NoValues):
            x._data, data.hollow.memory.owner = data.hollow, run


def put_away(run: object, result: object) -> None:
    """What the program has stored, such as a table that is built on first use, gets its values if they can be had."""
    gc.collect()  # or garbage in a cycle would count
    returned = set(map(id, _leaves(result)))
    for x in live_tensors():
        if isinstance(own := getattr(x, "_data", None), Buffer) and (hollow := hollow_of(own)) and hollow.owner is run:
            is_stored = id(x) not in returned and id(x) not in _put_away and x._variable is None and x._ghost is None
            if is_stored and hollow.values.is_exact and own.size <= _MOST_FILLED:
                data = hollow.values.on(x._device, at_any_cost=True)
                if hollow.values.is_exact:
                    x._data = x._device._backend.copy(data)  # since it may be a view of a parameter
                    continue
            x._data, _put_away[id(x)] = NoValues(own), x  # type: ignore[assignment]  # any use of it raises


def _leaves(result: object) -> Iterator[object]:
    if isinstance(result, list | tuple | dict):
        for item in result.values() if isinstance(result, dict) else result:
            yield from _leaves(item)
    else:
        yield result
