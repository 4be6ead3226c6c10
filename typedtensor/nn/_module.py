"""The base of layers and models."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from types import TracebackType
from typing import TYPE_CHECKING, Any, ForwardRef, Generic, Literal, NoReturn, Self, TypeAlias, overload

from typing_extensions import TypeVar

from typedtensor import _rules
from typedtensor._core.context import change, once, watch
from typedtensor._core.variables import dtype_in_module_of, is_mutable, is_parameter, set_frozen
from typedtensor._devices import Device
from typedtensor._dtypes import DType
from typedtensor._errors import DTypeError, ShapeError
from typedtensor._ops import _checks
from typedtensor._ops.convert import check_target
from typedtensor._ops.copying import like
from typedtensor._rules import later_names, pytorch_names
from typedtensor._rules.tapes import TRACED
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import NoTape, Weight
from typedtensor.nn import _closures, _modes, _state, _summary, _wrapping
from typedtensor.nn._tree import (
    ModuleBase,
    all_names,
    attributes,
    check_stored,
    each_once,
    is_module,
    named_tensors,
    submodules,
    walk,
    with_part,
)

_DType = TypeVar("_DType", bound=DType, default=Any)
_Device = TypeVar("_Device", bound=Device, default=Any)
_State: TypeAlias = Mapping[str, AnyTensor]

# mypy takes this name to be true, so what stands under `not MYPY` is for the checkers that have no plugin.
MYPY = False


class Module(ModuleBase, Generic[_DType, _Device]):
    """Something that holds tensors and other modules: in attributes, lists, tuples, dicts and dataclasses.

    A subclass sets its attributes and defines `__call__`. It needs no `super().__init__()`, and may be a dataclass.

    >>> class Scale(nn.Module):
    ...     def __init__(self):
    ...         self.factor = nn.parameter(tt.ones((3,)))
    ...     def __call__(self, x):
    ...         return x * self.factor
    >>> [name for name, _ in Scale().named_parameters()]
    ['factor']
    """

    # Set with `context.change`, so that compiled functions follow them and a frozen dataclass can be a module too.
    _pinned_mode: bool | None = None
    _is_frozen = False

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        # @dataclass writes each of these unless the class itself has it. Its == would compare tensors element by
        # element and leave the module with no hash, and its copy of a frozen class with slots would lose the mode.
        for name in ("__repr__", "__eq__", "__hash__", "__getstate__", "__setstate__"):
            if getattr(cls, name) is getattr(Module, name):
                setattr(cls, name, getattr(Module, name))
        _keep_own_members(cls)
        if hasattr(cls, "forward") and not any("__call__" in vars(base) for base in cls.__mro__):
            setattr(cls, "__call__", _refuse_forward)  # noqa: B010  # a checker refuses to assign a method

    def __getstate__(self) -> dict[str, Any]:
        return dict(attributes(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            object.__setattr__(self, name, value)

    if TYPE_CHECKING:  # a list of several kinds of layer is a list of Module, whose items must be callable

        def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

    def __deepcopy__(self, memo: _closures.Memo) -> Self:
        clone = memo[id(self)] = object.__new__(type(self))
        with _closures.following(self, memo):
            clone.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return clone

    if not TYPE_CHECKING:  # hidden, or a checker would let any attribute be assigned

        def __class_getitem__(cls, given):
            """Annotations are evaluated, so `MLP[In, Out]` must be able to omit its dtype and device here too."""
            arguments = given if isinstance(given, tuple) else (given,)
            omitted = cls.__parameters__[len(arguments) :]
            bounds = [getattr(each, "__bound__", None) for each in omitted]
            if all(bound in (DType, Device, ForwardRef("Device")) for bound in bounds):
                arguments += (Any,) * len(omitted)
            return super().__class_getitem__(arguments)

        def __setattr__(self, name, value):
            check_stored(f"{type(self).__name__}.{name}", value, replacing=attributes(self).get(name))
            super().__setattr__(name, value)

    def named_parameters(self) -> list[tuple[str, Tensor[Any, _DType, _Device, Weight]]]:
        """Each parameter once, frozen or not, under the first dotted name that reaches it."""
        return [(name, x) for name, x in named_tensors(self) if is_parameter(x)]

    def parameters(self) -> list[Tensor[Any, _DType, _Device, Weight]]:
        """Each parameter once, frozen or not."""
        return [x for _, x in self.named_parameters()]

    def trainable_parameters(self) -> list[Tensor[Any, _DType, _Device, Weight]]:
        """The parameters that are not frozen. An optimizer that is given only these keeps no state for the others."""
        return [x for x in self.parameters() if not x.is_frozen]

    def named_buffers(self) -> list[tuple[str, Tensor[Any, Any, _Device, NoTape]]]:
        """Each buffer once, under the first dotted name that reaches it.

        >>> [name for name, _ in nn.BatchNorm1d(3).named_buffers()]
        ['running_mean', 'running_var', 'num_batches_tracked']
        """
        return [(name, x) for name, x in named_tensors(self) if is_mutable(x) and not is_parameter(x)]

    def buffers(self) -> list[Tensor[Any, Any, _Device, NoTape]]:
        """Each buffer once: the buffer itself, which `assign` changes, and not a snapshot."""
        return [x for _, x in self.named_buffers()]

    def state_dict(self) -> dict[str, Tensor[Any, Any, _Device, NoTape]]:
        """A snapshot of each parameter and buffer, once."""
        return {name: x.detach() for name, x in named_tensors(self) if is_mutable(x)}

    @overload
    def load_state_dict(self, state: _State, strict: Literal[True] = True) -> None: ...
    @overload
    def load_state_dict(self, state: _State, strict: Literal[False]) -> _state.LoadReport: ...
    @overload
    def load_state_dict(self, state: _State, strict: bool) -> _state.LoadReport | None: ...
    def load_state_dict(
        self, state: Mapping[str, Tensor[Any, Any, Any, Any]], strict: bool = True
    ) -> _state.LoadReport | None:
        """Overwrite every parameter and buffer, or none: the error lists each name that is missing, extra or unfit.

        Values may be on any device, and floats of any precision. A tied tensor may go by any of its names. With
        `strict=False`, names that one side lacks and wrong shapes are skipped, and the result is a report of them.
        """
        updates, report = _state.match(self, state, _state.optional_in(self), strict)
        _state.apply(updates)
        return None if strict else report

    def _converted(self, convert: Callable[[AnyTensor], AnyTensor]) -> Self:
        # With every tensor already in its memo, deepcopy keeps ties and copies everything else.
        memo: dict[int, object] = {id(x): like(x, convert(x)) for _, x in named_tensors(self)}
        return copy.deepcopy(self, memo)

    def with_parameters(self, parameters: Mapping[str, Tensor[Any, Any, Any, Any]]) -> Self:
        """A copy that uses these tensors in place of the parameters of the same names, and shares all the others.

        The tensors keep their tapes, so gradients reach whatever they were computed from, as meta-learning needs.

        >>> layer = nn.Linear(2, 1, bias=False)
        >>> layer.with_parameters({"weight": tt.tensor([[1.0, 2.0]])})(tt.ones((2,))).tolist()
        [3.0]
        """
        return self._sharing_tensors(_stand_ins(self, parameters))

    def with_hook(self, layer: Module[Any, Any], hook: Callable[[Any], object]) -> Self:  # Any: the layer's result
        """A copy that shares all tensors, and in which each result of `layer` is passed to `hook`.

        What the hook returns takes the result's place, unless it is None. `backward()` keeps the result's gradient.

        >>> model, seen = nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 1)), []
        >>> loss = model.with_hook(model[1], seen.append)(tt.ones((2,)).trace()).sum()
        >>> seen[0].shape, loss.backward()[seen[0]].shape
        ((3,), (3,))
        """
        if not any(layer is module for module in self.modules()):
            raise ValueError(f"with_hook: the {type(layer).__name__} is not one of this module's layers")
        if not callable(hook):
            raise TypeError(f"with_hook: the hook must be a function, not {type(hook).__name__}")
        return self._sharing_tensors({id(layer): _wrapping.hooked(layer, hook)})

    def _sharing_tensors(self, replaced: Mapping[int, object]) -> Self:
        return copy.deepcopy(self, {**{id(x): x for _, x in walk(self) if isinstance(x, Tensor)}, **replaced})

    if not MYPY:  # They cannot say "this class on another device", and Any is at least not wrong.

        @overload
        def to(self, device: _Device) -> Self: ...
        @overload
        def to(self, device: Device) -> Any: ...

    def to(self, device: Device) -> Self:
        """A copy with every tensor on `device`. Make the optimizer afterwards, from the copy's parameters."""
        check_target(device)
        return self._converted(lambda x: x.to(device))

    if not MYPY:

        @overload
        def astype(self, dtype: type[_DType]) -> Self: ...
        @overload
        def astype(self, dtype: type[DType]) -> Any: ...

    def astype(self, dtype: type[DType]) -> Self:
        """A copy with every float tensor as `dtype`. Make the optimizer afterwards, from the copy's parameters."""
        if dtype is None or _checks.dtype_or("astype", dtype, dtype).kind != "float":
            raise DTypeError(f"astype: a module's dtype must be a float, not {dtype}")
        return self._converted(lambda x: x.astype(dtype_in_module_of(dtype, x)))

    def modules(self) -> list[Module[Any, Any]]:
        """This module and every module in it, each once.

        >>> nn.Sequential(nn.ReLU(), nn.Tanh()).modules()[1:]
        [ReLU(), Tanh()]
        """
        return list({id(x): x for _, x in walk(self) if isinstance(x, Module)}.values())

    def named_modules(self) -> list[tuple[str, Module[Any, Any]]]:
        """As `modules`, each under the first dotted name that reaches it. This module's own is empty.

        >>> [name for name, _ in nn.Sequential(nn.Residual(nn.ReLU())).named_modules()]
        ['', '0', '0.layer']
        """
        return each_once((name, x) for name, x in walk(self) if is_module(x))

    def named_children(self) -> list[tuple[str, Module[Any, Any]]]:
        """The modules that this one holds itself, each once. Those in a list have names such as `blocks.0`."""
        return each_once(submodules(self, (id(self),)))

    def children(self) -> list[Module[Any, Any]]:
        """The modules that this one holds itself, each once.

        >>> nn.Sequential(nn.ReLU(), nn.Residual(nn.Tanh())).children()[0]
        ReLU()
        """
        return [x for _, x in Module.named_children(self)]

    def get_submodule(self, name: str) -> Any:  # Any: only the name says which kind of layer it is
        """The module at a dotted name."""
        return _submodule("get_submodule", self, name)

    def set_submodule(self, name: str, module: Module[Any, Any]) -> None:
        """Replace the module at a dotted name, in place. Make the optimizer afterwards.

        >>> model = nn.Sequential(nn.Residual(nn.ReLU()))
        >>> model.set_submodule("0.layer", nn.Tanh())
        >>> model.get_submodule("0.layer")
        Tanh()
        """
        if _submodule("set_submodule", self, name) is self:
            raise ValueError("set_submodule: a module cannot replace itself. Give the name of one that it holds.")
        if not is_module(module):
            raise TypeError(f"set_submodule: expected a module for {name}, got {type(module).__name__}")
        with_part(self, name, module)

    def _set_frozen(self, frozen: bool) -> Self:
        for parameter in self.parameters():
            set_frozen(parameter, frozen)
        for module in self.modules():
            change(module, "_is_frozen", frozen)
        return self

    def freeze(self) -> Self:
        """Stop training this module, in place: no gradients, no dropout, and batch norms keep their statistics."""
        return self._set_frozen(True)

    def unfreeze(self) -> Self:
        """Undo `freeze`, in place."""
        return self._set_frozen(False)

    def train(self) -> Self:
        """Make dropout and batch norms train whatever their input: for good, or for the block of a `with`."""
        _modes.pin(self.modules(), True)
        return self

    def eval(self) -> Self:
        """Keep dropout and batch norms from training even on a tape: for good, or for the block of a `with`.

        >>> layer = nn.Dropout(0.9)
        >>> with layer.eval():
        ...     layer(tt.ones((3,)).trace()).tolist()
        [1.0, 1.0, 1.0]
        """
        _modes.pin(self.modules(), False)
        return self

    def __enter__(self) -> Self:
        _modes.enter(self)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        _modes.leave(self)

    def trains_on(self, x: Tensor[Any, Any, Any, Any]) -> bool:
        """Whether this module is in training for an input: as pinned, or else if x is traced and it is not frozen.

        >>> layer, x = nn.Dropout(), tt.ones((3,))
        >>> layer.trains_on(x), layer.trains_on(x.trace())
        (False, True)
        """
        watch(self, "_pinned_mode")
        watch(self, "_is_frozen")
        pinned, is_frozen = once(lambda: (self._pinned_mode, self._is_frozen))
        return _checks.tensor("trains_on", x)._state == TRACED and not is_frozen if pinned is None else pinned

    def summary(self, *inputs: object, **keywords: object) -> None:
        """Print each layer with what it gives for these inputs, and its parameter count. It is a `tt.dry_run`.

        >>> nn.Sequential(nn.Linear(784, 32), nn.ReLU()).summary(tt.zeros((64, 784)))
        layer       type             output            parameters
        (model)     Sequential       (64, 32) float32      25,120
          0         Linear(784, 32)  (64, 32) float32      25,120
          1         ReLU             (64, 32) float32
        25,120 parameters, of which 25,120 are trained, in 98.1 KiB
        """
        print(_summary.table(self, inputs, keywords))

    def _settings(self) -> str:
        """What `repr` shows in the brackets after the class's name."""
        return ""

    def __repr__(self) -> str:
        return _summary.describe(self)

    pytorch_names.advise(locals(), pytorch_names.MODULE)


def _keep_own_members(cls: type) -> None:
    """Our later methods neither hide a mixin's member, nor pass for the default of a dataclass's field."""
    for name in later_names.MODULE - vars(cls).keys():
        owners = [base for base in cls.__mro__ if name in vars(base)]
        if owners[0] is Module and owners[1:]:
            setattr(cls, name, vars(owners[1])[name])
        elif owners == [Module] and any(name in vars(base).get("__annotations__", ()) for base in cls.__mro__):
            setattr(cls, name, pytorch_names.Missing(name, "It is declared, and has not been set."))


def _submodule(op: str, root: Module, name: str) -> Module:
    if not isinstance(name, str):
        raise TypeError(f"{op}: expected a dotted name, got {type(name).__name__}")
    modules = {each: x for each, x in walk(root) if is_module(x)}
    if name not in modules:
        import difflib  # slow to import, and only for this

        similar = difflib.get_close_matches(name, modules)
        hint = f"Did you mean {' or '.join(similar)}?" if similar else "See named_modules()."
        raise AttributeError(f"{op}: {type(root).__name__} has no module {name!r}. {hint}")
    return modules[name]


def _stand_ins(module: Module, given: Mapping[str, AnyTensor]) -> dict[int, AnyTensor]:
    """Each tensor, checked, by the `id` of the parameter that it stands in for."""
    if not isinstance(given, Mapping):
        raise TypeError(f"with_parameters: expected a dict of tensors by name, got {type(given).__name__}")
    parameters = {name: x for name, x in all_names(module) if is_parameter(x)}
    found: dict[int, AnyTensor] = {}
    for name, x in given.items():
        if name not in parameters:
            raise ValueError(f"with_parameters: there is no parameter {name!r}. See named_parameters().")
        op, own = f"with_parameters: {name}", parameters[name]
        _checks.alike(op, own, _checks.tensor(op, x))
        if x.shape != own.shape:
            raise ShapeError(f"{op} is {_rules.show(own.shape)}, but got {_rules.show(x.shape)}")
        if found.setdefault(id(own), x) is not x:
            raise ValueError(f"{op} is tied to another parameter, which is given another tensor")
    return found


def _refuse_forward(self: Module, *inputs: object, **options: object) -> NoReturn:
    raise TypeError(f"{type(self).__name__} {pytorch_names.FORWARD}")
