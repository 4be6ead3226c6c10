"""The hooks that mypy calls, and the choice of which calls and names are the plugin's."""

import hashlib
import operator
import os
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from mypy import nodes
from mypy.checker import TypeChecker
from mypy.options import Options
from mypy.plugin import (
    AnalyzeTypeContext,
    AttributeContext,
    ClassDefContext,
    DynamicClassDefContext,
    FunctionContext,
    FunctionSigContext,
    MethodContext,
    MethodSigContext,
    Plugin,
    ReportConfigContext,
)
from mypy.semanal import SemanticAnalyzer
from mypy.types import CallableType, FunctionLike, Instance, Type, UnpackType, get_proper_type

from typedtensor.mypy_plugin import annotations, declared, dispatch, names, rewriting, signatures
from typedtensor.mypy_plugin.calls import Call
from typedtensor.mypy_plugin.encoding import ANY_DIMS, UNKNOWN_SHAPE, Rest, count_of, read_dim, simplified, value_type
from typedtensor.mypy_plugin.modules import SEQUENTIAL
from typedtensor.mypy_plugin.names import CARRIERS, DIM, INT, MODULE, TENSOR, TUPLE, instance, is_a, tuple_of
from typedtensor.mypy_plugin.operands import number_dtype
from typedtensor.mypy_plugin.rewriting import PROBE
from typedtensor.mypy_plugin.site import Site
from typedtensor.mypy_plugin.source import Source
from typedtensor.mypy_plugin.tensors import is_any, read_tensor
from typedtensor.mypy_plugin.values import Values

_Result = TypeVar("_Result")
_CallContext = FunctionContext | MethodContext
_SigContext = FunctionSigContext | MethodSigContext

# Their callables take no tensors, and mypy has hooks of its own for some, which ours would hide.
_FOREIGN = frozenset({*sys.stdlib_module_names, "attr", "attrs", "mypy_extensions", "numpy", "typing_extensions"})
_STEPS = (SEQUENTIAL + ".__getitem__", SEQUENTIAL + ".__iter__")
_DIM_OPERATORS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "floordiv": operator.floordiv}
_POWERS = frozenset(f"{owner}.__{side}pow__" for owner in (INT, "builtins.float", DIM) for side in ("", "r"))


def _is_foreign(fullname: str) -> bool:
    package, dot, _ = fullname.partition(".")
    return bool(dot) and package in _FOREIGN


def _safely(hook: Callable[[], _Result], otherwise: Callable[[], _Result]) -> _Result:
    """A fault in the plugin costs one check, and never the user's whole run. The tests ask to see it."""
    try:
        return hook()
    except Exception:
        if os.environ.get("TYPEDTENSOR_PLUGIN_DEBUG"):
            raise
        return otherwise()


@cache
def _fingerprint() -> str:
    """mypy notices a change to a plugin's first file only, so its cache must be told of the rest."""
    package = Path(__file__).parent.parent
    files = sorted([*package.glob("mypy_plugin/*.py"), *package.glob("_shapes/*.py")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class TypedTensorPlugin(Plugin):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        names.look_up_with(self.lookup_fully_qualified)
        self._sources: dict[str, Source] = {}
        self._loosened: set[str] = {CARRIERS + "Pending"}

    def report_config_data(self, ctx: ReportConfigContext) -> str | None:
        return None if ctx.id.partition(".")[0] in _FOREIGN else _fingerprint()

    def _site(self, context: _CallContext | _SigContext | AttributeContext) -> Site:
        assert isinstance(context.api, TypeChecker)
        return Site(context.api, context.context, self._sources)

    # Annotations and classes

    def get_type_analyze_hook(self, fullname: str) -> Callable[[AnalyzeTypeContext], Type] | None:
        if _is_foreign(fullname) or not annotations.is_handled(fullname):
            return None
        return lambda context: _safely(lambda: annotations.analyze(fullname, context), names.anything)

    def get_customize_class_mro_hook(self, fullname: str) -> Callable[[ClassDefContext], None] | None:
        return None if _is_foreign(fullname) else self._class_defined

    def _class_defined(self, context: ClassDefContext) -> None:
        annotations.relax_variance(context.cls.info)
        if context.cls.info.has_base(MODULE):
            self._uses_tensors(context)

    def get_dynamic_class_hook(self, fullname: str) -> Callable[[DynamicClassDefContext], None] | None:
        # This is offered every `x = f(...)`, which is the only sign of tensors that a script with no annotation gives.
        return self._uses_tensors if names.in_library(fullname) else None

    def _uses_tensors(self, context: ClassDefContext | DynamicClassDefContext) -> None:
        if isinstance(context.api, SemanticAnalyzer):
            rewriting.name_callees(context.api.cur_mod_node)

    # Calls

    def get_function_signature_hook(self, fullname: str) -> Callable[[_SigContext], FunctionLike] | None:
        if fullname in (PROBE + ".returned", PROBE + ".assigned"):
            return self._declared_signature
        if fullname == PROBE + ".hold":
            return _before_hold
        if fullname.startswith(CARRIERS) and fullname != CARRIERS + "Held.call":
            return None
        if _is_foreign(fullname) and not dispatch.is_container_method(fullname):
            return None
        return lambda context: _safely(lambda: self._loosen(fullname, context), lambda: context.default_signature)

    get_method_signature_hook = get_function_signature_hook

    def _declared_signature(self, context: _SigContext) -> FunctionLike:
        return _safely(
            lambda: declared.signature(self._site(context), context.default_signature),
            lambda: context.default_signature,
        )

    def _loosen(self, fullname: str, context: _SigContext) -> FunctionLike:
        signature = context.default_signature
        made = signature.type_object() if signature.is_type_obj() else None
        if made and (made.is_abstract or made.is_protocol):
            return signature
        is_config = made is not None and any(signatures.role_of(each) == "dim" for each in signature.variables)
        is_op = dispatch.op_name(fullname) is not None or fullname in _STEPS
        if not (
            is_op
            or names.mentions_ours(signature)
            or (is_config and rewriting.uses_tensors(self._site(context).checker.tree))
        ):
            return signature
        if fullname.startswith((TENSOR, "typedtensor._ops.")) and is_op and self._site(context).is_internal:
            return signature
        self._loosened.update([fullname, made.fullname] if made else [fullname])
        return signatures.loosened(signature)

    def get_function_hook(self, fullname: str) -> Callable[[_CallContext], Type] | None:
        hook: Callable[[Site, Any], Type]
        owner, _, method = fullname.rpartition(".")
        if fullname in self._loosened:
            hook = partial(self._solve, fullname)
        elif owner == PROBE:
            hook = partial(_probed, method)
        elif owner == DIM and method.strip("_").removeprefix("r") in _DIM_OPERATORS:
            hook = partial(_dim_arithmetic, method.strip("_"))
        elif fullname in _POWERS:
            hook = _power
        elif fullname == "builtins.len":
            hook = _length
        else:
            return None

        def give_up(context: _CallContext) -> Type:
            is_ours = signatures.pending(context.default_return_type) is not None
            return names.anything() if is_ours else context.default_return_type

        chosen: Callable[[Site, Any], Type] = hook
        return lambda context: _safely(lambda: chosen(self._site(context), context), lambda: give_up(context))

    get_method_hook = get_function_hook

    def _solve(self, fullname: str, site: Site, context: _CallContext) -> Type:
        signature = signatures.pending(context.default_return_type)
        return dispatch.check_call(site, fullname, signature, context) if signature else context.default_return_type

    # Attributes

    def get_attribute_hook(self, fullname: str) -> Callable[[AttributeContext], Type] | None:
        owner, _, name = fullname.rpartition(".")
        if owner == TENSOR:
            if name not in ("shape", "size", "T"):
                return None
            return lambda context: _safely(
                lambda: _attribute(self._site(context), name, context), lambda: context.default_attr_type
            )
        info = None if _is_foreign(fullname) else names.find(owner)
        if isinstance(info, nodes.TypeInfo) and info.has_base(MODULE):
            return lambda context: _safely(lambda: _held(context.default_attr_type), lambda: context.default_attr_type)
        return None


def _held(typ: Type) -> Type:
    """A module's attribute, with the arithmetic on the module's own dims worked out."""
    return typ if isinstance(get_proper_type(typ), FunctionLike) else simplified(typ)


def _attribute(site: Site, name: str, context: AttributeContext) -> Type:
    tensor = read_tensor(context.type)
    if tensor is None or site.is_internal:
        return context.default_attr_type
    if name == "T":
        receiver = dispatch.receiver_of(site, context.type)
        signature = CallableType([], [], [], context.default_attr_type, instance("builtins.function"))
        return dispatch.check_op(Call(site, name, f"{TENSOR}.{name}", signature, [receiver], receiver), name)
    if name == "size":
        return value_type(count_of(tensor.shape))
    if ANY_DIMS in tensor.shape or all(isinstance(size, Rest) for size in tensor.shape or UNKNOWN_SHAPE):
        return context.default_attr_type
    many = UnpackType(instance(TUPLE, instance(INT)))
    return tuple_of([many if isinstance(size, Rest) else value_type(size) for size in tensor.shape])


def _before_hold(context: _SigContext) -> FunctionLike:
    for callee in context.args[0]:
        _safely(partial(annotations.pad_application, callee), lambda: None)
    return context.default_signature


def _probed(method: str, site: Site, context: MethodContext) -> Type:
    if method == "hold":
        return instance(CARRIERS + "Held", context.arg_types[0][0])
    return names.anything() if method == "default" else declared.check(site, context, method == "returned")


def _dim_arithmetic(method: str, site: Site, context: MethodContext) -> Type:
    if not context.args or not context.args[0] or number_dtype(context.arg_types[0][0]) not in ("int64", "bool_"):
        return context.default_return_type
    left, right = read_dim(context.type), Values(site).size(context.args[0][0], context.arg_types[0][0])
    if method not in _DIM_OPERATORS:
        method, left, right = method.removeprefix("r"), right, left
    return instance(INT) if method == "floordiv" and right == 0 else value_type(_DIM_OPERATORS[method](left, right))


def _power(site: Site, context: MethodContext) -> Type:
    """`d ** 0.5` is Any, since it might be complex, and an Any operand would end all checking of a tensor."""
    if not is_any(context.default_return_type) or not rewriting.uses_tensors(site.checker.tree) or site.is_internal:
        return context.default_return_type
    kinds = {number_dtype(context.type), *map(number_dtype, context.arg_types[0])}
    if None in kinds:
        return context.default_return_type
    return instance("builtins.float" if "float32" in kinds else INT)


def _length(site: Site, context: FunctionContext) -> Type:
    given = get_proper_type(context.arg_types[0][0]) if context.arg_types and context.arg_types[0] else None
    tensor = read_tensor(given) if isinstance(given, Instance) and is_a(given, TENSOR) else None
    if tensor is None or site.is_internal or not tensor.shape or isinstance(tensor.shape[0], Rest):
        return context.default_return_type
    return value_type(tensor.shape[0])
