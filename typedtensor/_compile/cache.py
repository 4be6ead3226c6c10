"""The replays of one function, and what a call does that finds none."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable, Hashable

from typedtensor._compile import debugging
from typedtensor._compile.arguments import Arguments, Pinned
from typedtensor._compile.budget import RECENT, Budget
from typedtensor._compile.replayable import Replay, Shared, first_call
from typedtensor._core.context import context

SIGNATURES = 32  # that one function keeps
VARIANTS = 8  # replays for one signature, which differ in what their guards hold
# Every so many replays, the one that is due gets kernels for its own sizes. A prime, so that a cycle reaches them all.
HOT = 1009

_VARIES = (
    "meets new shapes, Python numbers or attributes again and again, so those calls run in eager mode. Pad to a few"
    " shapes, and pass what changes as a tensor."
)

Function = Callable[..., object]


class _Signature:
    __slots__ = ("__weakref__", "checked", "failures", "last_used", "replays", "stale", "watchers")

    def __init__(self) -> None:
        self.replays: list[Replay] = []
        self.checked: list[Replay] = []  # in their place, in debug mode
        self.last_used = 0  # by the count of replays. It is 0 until the latest capture has been replayed
        self.failures = 0  # captures in a row that gave no replay
        self.stale = 0  # calls since its last capture that ran in eager mode
        self.watchers: list[object] = []


class Cache:
    def __init__(self, name: str) -> None:
        self.name = name
        self.signatures: dict[Hashable, _Signature] = {}
        self._replays = 0
        self._failures = 0  # as for a signature, but over all of them
        self._budget = Budget()
        self._pinned: Pinned = {}
        self._first_sizes: object = None
        self._debugs = debugging.is_on()
        self._warned: set[str] = set()

    def call(self, function: Function, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        # Inside a capture it becomes part of that. A transform and a recomputation must see its ops.
        if context.capture is not None or context.levels or context.recomputation is not None:
            dry_run = context.dry_run
            return function(*args, **kwargs) if dry_run is None else dry_run.call_compiled(function, args, kwargs)
        arguments = Arguments(args, kwargs, self._pinned)
        signature = self.signatures.get(tuple(arguments.key))
        if signature is not None:
            for replay in signature.replays:
                if replay.guards.hold():
                    signature.last_used = self._replays = self._replays + 1
                    if replay.is_specialised or self._replays % HOT:
                        return replay.results.make(arguments.tensors, replay.program.run(arguments.buffers))
                    signature.replays = [other for other in signature.replays if other is not replay]
                    return self._capture(function, args, kwargs, arguments, specialise=True)
            for replay in signature.checked:
                if replay.guards.hold():
                    signature.last_used = self._replays = self._replays + 1
                    return first_call(function, args, kwargs, arguments, False, replay.record)[0]

        sizes = tuple([x.shape for x in arguments.buffers])
        if not self._should_capture(tuple(arguments.key), signature, sizes):
            return function(*args, **kwargs)
        if self._first_sizes is None:
            self._first_sizes = sizes
        return self._capture(function, args, kwargs, arguments, specialise=sizes == self._first_sizes)

    def _should_capture(self, key: Hashable, signature: _Signature | None, sizes: Hashable) -> bool:
        last_paid = None
        if signature is not None:
            # A table that is built on first use makes one capture fail. After two, the Python code has to run.
            last_paid = signature.last_used > 0 or signature.failures == self._failures == 1
        may_be_free = signature is None or signature.failures < 2
        if (may_be_free and self._budget.is_free(sizes)) or self._budget.is_earned(key, self._replays, last_paid):
            return True
        if signature is not None and not signature.failures:
            signature.stale += 1
        if self._budget.forgotten >= RECENT or (signature is not None and signature.stale >= 2 * RECENT):
            self._warn(_VARIES)
        return False

    def _capture(
        self,
        function: Function,
        args: tuple[object, ...],
        kwargs: dict[str, object],
        arguments: Arguments,
        specialise: bool,
    ) -> object:
        try:
            record = debugging.Record(self.name) if self._debugs else None
            result, outcome, nodes = first_call(function, args, kwargs, arguments, specialise, record)
        except Shared:
            return self._capture(function, args, kwargs, Arguments(args, kwargs, self._pinned), specialise)
        self._budget.count(nodes)
        for each in list(self.signatures.values()):  # a replay for a model that is gone still holds its weights
            each.replays = [replay for replay in each.replays if not replay.guards.is_expired()]
        key = tuple(arguments.key)
        signature = self.signatures.get(key) or self._add(key, arguments.objects)
        signature.last_used = signature.stale = 0
        if isinstance(outcome, str):
            signature.failures += 1
            self._failures += 1
            if signature.failures >= 2 or self._failures > 2:
                self._warn(outcome)
        else:
            signature.failures = self._failures = 0
            if self._debugs:
                signature.checked = [outcome, *signature.checked[: VARIANTS - 1]]
            else:
                signature.replays = [outcome, *signature.replays[: VARIANTS - 1]]
        return result

    def _add(self, key: Hashable, objects: list[object]) -> _Signature:
        signatures, signature = self.signatures, _Signature()
        for old, _ in sorted(signatures.copy().items(), key=lambda item: -item[1].last_used)[SIGNATURES - 1 :]:
            signatures.pop(old, None)
        for known in objects:
            # The key has its `id`, which another object may get once it is gone.
            try:
                signature.watchers.append(weakref.ref(known, lambda _: signatures.pop(key, None)))
            except TypeError:
                signature.watchers.append(known)
        signatures[key] = signature
        return signature

    def _warn(self, problem: str) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            warnings.warn(f"tt.compile: {self.name} {problem}", RuntimeWarning, stacklevel=2)
