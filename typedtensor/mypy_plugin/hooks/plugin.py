"""The hooks that mypy calls, and the choice of which calls and names are the plugin's."""

import hashlib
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
from mypy.types import CallableType, FunctionLike, Type

from typedtensor.mypy_plugin.encoding import names, signatures, tensors
from typedtensor.mypy_plugin.encoding.names import MODULE, PLUGIN_TYPES, TENSOR
from typedtensor.mypy_plugin.hooks import annotations, attributes, declared, dispatch, stdlib
from typedtensor.mypy_plugin.reading import rewriting
from typedtensor.mypy_plugin.reading.rewriting import PROBE
from typedtensor.mypy_plugin.reading.site import Site
from typedtensor.mypy_plugin.reading.source import Source

_Context = TypeVar("_Context")
_Result = TypeVar("_Result")
_CallContext = FunctionContext | MethodContext
_SigContext = FunctionSigContext | MethodSigContext

# Their callables take no tensors, and mypy has hooks of its own for some, which ours would hide.
_FOREIGN = frozenset({*sys.stdlib_module_names, "attr", "attrs", "mypy_extensions", "numpy", "typing_extensions"})


def _before_hold(site: Site, context: _SigContext) -> CallableType:
    for callee in context.args[0]:
        annotations.pad_application(callee)
    return context.default_signature


_SIGNATURE_HOOKS: dict[str, Callable[[Site, Any], CallableType]] = {
    PROBE + ".returned": declared.signature,
    PROBE + ".assigned": declared.signature,
    PROBE + ".hold": _before_hold,
    "functools.partial": stdlib.partial_signature,
    "dataclasses.replace": stdlib.replace_signature,
}

_RESULT_HOOKS: dict[str, Callable[[Site, Any], Type]] = {
    PROBE + ".returned": partial(declared.check, "return"),
    PROBE + ".assigned": partial(declared.check, "assignment"),
    PROBE + ".hold": lambda _, context: names.instance(PLUGIN_TYPES + "Held", context.arg_types[0][0]),
    PROBE + ".shown": lambda _, context: tensors.public(context.arg_types[0][0]),
    "builtins.abs": stdlib.absolute,
    "builtins.len": stdlib.length,
    "builtins.sum": stdlib.total,
    **dict.fromkeys(stdlib.POWERS, stdlib.power),
    **{name: partial(stdlib.dim_arithmetic, name) for name in stdlib.DIM_OPERATORS},
}


@cache
def _is_foreign(fullname: str) -> bool:
    package, dot, _ = fullname.partition(".")
    return bool(dot) and package in _FOREIGN


def _safe(hook: Callable[[_Context], _Result], otherwise: Callable[[Any], _Result]) -> Callable[[_Context], _Result]:
    """A fault in the plugin costs one check, and never the user's whole run. The tests ask to see it."""

    def run(context: _Context) -> _Result:
        try:
            return hook(context)
        except Exception:
            if os.environ.get("TYPEDTENSOR_PLUGIN_DEBUG"):
                raise
            return otherwise(context)

    return run


def _unchecked_result(context: _CallContext) -> Type:
    return names.anything() if signatures.pending(context.default_return_type) else context.default_return_type


@cache
def _fingerprint() -> str:
    """mypy notices a change to a plugin's first file only, so its cache must be told of the rest."""
    package = Path(__file__).parents[2]
    files = sorted([*package.glob("mypy_plugin/**/*.py"), *package.glob("_rules/*.py")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class TypedTensorPlugin(Plugin):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        names.look_up_with(self.lookup_fully_qualified)
        self._sources: dict[str, Source] = {}
        # The callees whose signatures have been loosened, and whose results are therefore still to be solved.
        self._loosened: set[str] = {PLUGIN_TYPES + "Pending"}

    def report_config_data(self, ctx: ReportConfigContext) -> str | None:
        return None if ctx.id.partition(".")[0] in _FOREIGN else _fingerprint()

    def _at_site(
        self, hook: Callable[[Site, Any], _Result], otherwise: Callable[[Any], _Result]
    ) -> Callable[[Any], _Result]:
        def run(context: _CallContext | _SigContext | AttributeContext) -> _Result:
            assert isinstance(context.api, TypeChecker)
            return hook(Site(context.api, context.context, self._sources), context)

        return _safe(run, otherwise)

    # Annotations and classes

    def get_type_analyze_hook(self, fullname: str) -> Callable[[AnalyzeTypeContext], Type] | None:
        if _is_foreign(fullname) or not annotations.is_handled(fullname):
            return None
        return _safe(partial(annotations.analyze, fullname), lambda _: names.anything())

    def get_customize_class_mro_hook(self, fullname: str) -> Callable[[ClassDefContext], None] | None:
        return None if _is_foreign(fullname) else _safe(self._class_defined, lambda _: None)

    def _class_defined(self, context: ClassDefContext) -> None:
        annotations.relax_variance(context.cls.info)
        if context.cls.info.has_base(MODULE):
            self._uses_tensors(context)

    def get_dynamic_class_hook(self, fullname: str) -> Callable[[DynamicClassDefContext], None] | None:
        # This is offered every `x = f(...)`, which is the only sign of tensors that a script with no annotation gives.
        return _safe(self._uses_tensors, lambda _: None) if names.in_library(fullname) else None

    def _uses_tensors(self, context: ClassDefContext | DynamicClassDefContext) -> None:
        if isinstance(context.api, SemanticAnalyzer):
            rewriting.name_callees(context.api.cur_mod_node)

    # Calls

    def get_function_signature_hook(self, fullname: str) -> Callable[[_SigContext], FunctionLike] | None:
        hook = _SIGNATURE_HOOKS.get(fullname)
        is_others = _is_foreign(fullname) or (
            fullname.startswith(PLUGIN_TYPES) and fullname != PLUGIN_TYPES + "Held.call"
        )
        if hook is None and is_others and not dispatch.is_container_method(fullname):
            return None
        return self._at_site(hook or partial(self._loosen, fullname), lambda context: context.default_signature)

    get_method_signature_hook = get_function_signature_hook

    def _loosen(self, fullname: str, site: Site, context: _SigContext) -> CallableType:
        signature = context.default_signature
        if not dispatch.is_wanted(site, fullname, context):
            return signature
        self._loosened.add(fullname)
        if signature.is_type_obj():
            self._loosened.add(signature.type_object().fullname)
        return dispatch.loosened(site, fullname, context)

    def get_function_hook(self, fullname: str) -> Callable[[_CallContext], Type] | None:
        hook = partial(dispatch.check_call, fullname) if fullname in self._loosened else _RESULT_HOOKS.get(fullname)
        return self._at_site(hook, _unchecked_result) if hook else None

    get_method_hook = get_function_hook

    # Attributes

    def get_attribute_hook(self, fullname: str) -> Callable[[AttributeContext], Type] | None:
        owner, _, name = fullname.rpartition(".")
        hook: Callable[[Site, AttributeContext], Type] = attributes.of_holder
        if owner == TENSOR:
            if name not in ("shape", "size", "T"):
                return None
            hook = partial(attributes.of_tensor, name)
        else:
            info = None if _is_foreign(fullname) else names.find(owner)
            symbol = info.names.get(name) if isinstance(info, nodes.TypeInfo) else None
            if symbol is None or symbol.type is None or not names.mentions_ours(symbol.type):
                return None
        return self._at_site(hook, lambda context: context.default_attr_type)
