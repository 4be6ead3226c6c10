"""PyTorch's spellings, which raise here. mypy's types miss them in code with no annotations, and give no advice."""

import ast
import re
from collections.abc import Collection, Mapping, Sequence

from mypy import errorcodes
from mypy.errorcodes import ErrorCode
from mypy.types import CallableType

from typedtensor._rules import pytorch_names
from typedtensor._rules.solver import Rest
from typedtensor.mypy_plugin.encoding.names import TENSOR, class_named, find, is_a
from typedtensor.mypy_plugin.interpreter.files import Place
from typedtensor.mypy_plugin.interpreter.machine import Finding, Machine
from typedtensor.mypy_plugin.interpreter.values import MISSING, External, Items, Object, Tensor, Typed, Value

# They are mypy's own, so that a comment which ignores its error ignores ours.
CODES = (errorcodes.ATTR_DEFINED, errorcodes.CALL_ARG, errorcodes.INDEX, errorcodes.OPERATOR)

_OPTIMIZER = "typedtensor.optim._optimizer.Optimizer"
_ANY_NAME = re.compile(r"setattr|__getattr__|__dict__|vars\(")
_PACKAGES = {"typedtensor": pytorch_names.PACKAGE, "typedtensor.nn": pytorch_names.NN}


def refuse(machine: Machine, code: ErrorCode, message: str) -> None:
    """Each is a mistake of its own. A test that was not decided may be a guard, as `hasattr(x, "cpu")` is."""
    if not machine.is_muted and not machine.is_conditional:
        stack = tuple(Place(frame.scope.file, frame.node) for frame in machine.frames)
        machine.findings.append(Finding(code, message, stack, (), machine.place))


def check_attribute(machine: Machine, holder: Value, name: str) -> None:
    table: Mapping[str, str]
    match holder:
        case Tensor():
            owner, table = "Tensor", pytorch_names.TENSOR
        case Typed(type=typ) if is_a(typ, _OPTIMIZER):
            owner, table = "the optimizer", pytorch_names.OPTIMIZER
        case Object(cls=cls, base=base) if base and name in pytorch_names.MODULE and _lacks(machine, holder, name):
            owner, table = cls.node.name if cls else base.name, pytorch_names.MODULE
        case External(fullname=module) if module in _PACKAGES and find(f"{module}.{name}") is None:
            owner, table = f"module {module!r}", _PACKAGES[module]
            if name not in table and class_named(TENSOR).get(name):
                table = {name: pytorch_names.as_a_method(name)}
        case _:
            return
    if name in table and name not in machine.unsure_attributes:
        refuse(machine, errorcodes.ATTR_DEFINED, pytorch_names.no_attribute(owner, name, table[name]))


def _lacks(machine: Machine, holder: Object, name: str) -> bool:
    """An object that is made up lacks what its users would set, and a class may set attributes by computed names."""
    classes = holder.cls.mro if holder.cls else []
    if machine.symbols.is_made_up or any(name in each.fields for each in (holder, *classes)):
        return False
    return not any(_ANY_NAME.search(ast.unparse(each.node)) for each in classes)


def check_forward(machine: Machine, callee: Object) -> None:
    cls = callee.cls
    is_bare = cls and callee.base and callee.base.name == "Module" and cls.lookup("__call__") is MISSING
    if cls and is_bare and cls.lookup("forward") is not MISSING:
        refuse(machine, errorcodes.OPERATOR, f"{cls.node.name} {pytorch_names.FORWARD}")


def misfit(
    name: str, signatures: Sequence[CallableType], arguments: Sequence[Value], keywords: Collection[str]
) -> str | None:
    """Why a call fits no signature, whatever its values are: as in `x.sum(dim=0)` and `x.squeeze()`."""
    if not signatures or any(each.is_kw_arg for each in signatures):
        return None
    own = {parameter for each in signatures for parameter in each.arg_names if parameter}
    if wrong := [keyword for keyword in keywords if keyword not in own]:
        return pytorch_names.no_keyword(name, wrong, own)
    if any(isinstance(each, (Items, Rest)) for each in arguments):  # they may stand for any number
        return None
    missing = [
        [
            each.name
            for each in signature.formal_arguments()
            if each.required and each.name not in keywords and (each.pos is None or each.pos >= len(arguments))
        ]
        for signature in signatures
    ]
    return (
        f'Missing positional argument "{missing[0][0]}" in call to "{name}"' if all(missing) and missing[0][0] else None
    )
