"""The hooks that mypy calls, and the choice of which calls and names are the plugin's."""

import hashlib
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

from typedtensor.mypy_plugin import report
from typedtensor.mypy_plugin.checks import declared, dispatch
from typedtensor.mypy_plugin.encoding import names, signatures, tensors
from typedtensor.mypy_plugin.encoding.names import MODULE, PLUGIN_TYPES, TENSOR
from typedtensor.mypy_plugin.hooks import annotations, attributes, following, loaders, stdlib, subclasses
from typedtensor.mypy_plugin.interpreter import files
from typedtensor.mypy_plugin.reading import rewriting
from typedtensor.mypy_plugin.reading.rewriting import PROBE
from typedtensor.mypy_plugin.reading.site import Site, failure_note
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
    PROBE + ".revealed": following.revealed,
    PROBE + ".followed": following.follow,
    PROBE + ".summed": stdlib.summed,
    loaders.LOADER: loaders.of_loader,
    loaders.COLLATE: loaders.of_collate,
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

    def run(context: Any) -> _Result:
        try:
            return hook(context)
        except Exception as error:
            where = (
                context.cls
                if isinstance(context, ClassDefContext)
                else context.call
                if isinstance(context, DynamicClassDefContext)
                else context.context
            )
            context.api.note(failure_note(error), where)
            return otherwise(context)

    return run


def _check_call(fullname: str, site: Site, context: _CallContext) -> Type:
    if site.is_strict and not site.is_internal:
        following.look_ahead(site)
    result = dispatch.check_call(fullname, site, context)
    if report.folder_asked_for():
        following.record(site, fullname, context, result)
    return result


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
        # mypy offers a call to one plugin only. While this is a list, the plugin claims none, and counts the offers.
        self._offers: list[str] | None = None

    def report_config_data(self, ctx: ReportConfigContext) -> str | None:
        if files.is_users(ctx.id, ctx.path):
            return f"{_fingerprint()} {following.digest(ctx.path)} {report.folder_asked_for()}"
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
        info = None if _is_foreign(fullname) else names.find(fullname)
        # A class inside a function cannot be looked up, and may be a module.
        is_ours = "@" in fullname
        if isinstance(info, nodes.TypeInfo):
            is_ours = info.has_base(MODULE) or fullname == TENSOR or bool(subclasses.later_names_of(info))
        return _safe(self._class_defined, lambda _: None) if is_ours else None

    def _class_defined(self, context: ClassDefContext) -> None:
        annotations.relax_variance(context.cls.info)
        if isinstance(context.api, SemanticAnalyzer):
            subclasses.let_own_members_win(context.api.cur_mod_node, context.cls)
        if context.cls.info.has_base(MODULE):
            self._uses_tensors(context)

    def get_dynamic_class_hook(self, fullname: str) -> Callable[[DynamicClassDefContext], None] | None:
        # This is offered every `x = f(...)`, which is the only sign of tensors that a script with no annotation gives.
        return _safe(self._uses_tensors, lambda _: None) if names.in_library(fullname) else None

    def _uses_tensors(self, context: ClassDefContext | DynamicClassDefContext) -> None:
        if isinstance(context.api, SemanticAnalyzer):
            rewriting.name_callees(context.api.cur_mod_node)

    # Calls

    def _next_hook(
        self, context: _CallContext | _SigContext, fullname: str
    ) -> tuple[Callable[[Any], Any] | None, bool]:
        """The hook that the other plugins have for a call, and whether they let this one have a say first."""
        assert isinstance(context.api, TypeChecker)
        chain = context.api.plugin
        ask = {
            FunctionSigContext: chain.get_function_signature_hook,
            MethodSigContext: chain.get_method_signature_hook,
            FunctionContext: chain.get_function_hook,
            MethodContext: chain.get_method_hook,
        }[type(context)]
        return self._without_us(ask, fullname)

    def _without_us(self, ask: Callable[[str], Any], fullname: str) -> tuple[Callable[[Any], Any] | None, bool]:
        offers: list[str] = []
        self._offers = offers
        try:
            return ask(fullname), bool(offers)
        finally:
            self._offers = None

    def get_function_signature_hook(self, fullname: str) -> Callable[[_SigContext], FunctionLike] | None:
        hook = _SIGNATURE_HOOKS.get(fullname)
        is_others = _is_foreign(fullname) or (
            fullname.startswith(PLUGIN_TYPES) and fullname != PLUGIN_TYPES + "Held.call"
        )
        if self._offers is not None or (hook is None and is_others and not dispatch.is_container_method(fullname)):
            return None
        ours = self._at_site(hook or partial(self._loosen, fullname), lambda context: context.default_signature)

        def run(context: _SigContext) -> FunctionLike:
            theirs, _ = self._next_hook(context, fullname)
            signature: FunctionLike = theirs(context) if theirs else context.default_signature
            return (
                ours(context._replace(default_signature=signature))
                if isinstance(signature, CallableType)
                else signature
            )

        return run

    get_method_signature_hook = get_function_signature_hook

    def _loosen(self, fullname: str, site: Site, context: _SigContext) -> CallableType:
        signature, chain = context.default_signature, site.checker.plugin
        is_wanted = dispatch.is_wanted(site, fullname, context)
        if is_wanted or site.uses_library:
            following.schedule(site)
        if not is_wanted:
            return signature
        loose = dispatch.loosened(site, fullname, context)
        made = signature.type_object().fullname if signature.is_type_obj() else fullname
        ask = chain.get_method_hook if isinstance(context, MethodSigContext) else chain.get_function_hook
        if not self._without_us(ask, made)[1]:  # a plugin that is listed earlier takes the result
            return loose.copy_modified(ret_type=signatures.left_unsolved(loose.ret_type))
        self._loosened |= {fullname, made}
        return loose

    def get_function_hook(self, fullname: str) -> Callable[[_CallContext], Type] | None:
        if self._offers is not None:
            self._offers.append(fullname)
            return None
        is_loosened = fullname in self._loosened
        hook = partial(_check_call, fullname) if is_loosened else _RESULT_HOOKS.get(fullname)
        if hook is None:
            return None
        ours = self._at_site(hook, _unchecked_result)

        def run(context: _CallContext) -> Type:
            theirs, _ = self._next_hook(context, fullname)
            hooks = [ours, theirs] if is_loosened else [theirs, ours]  # they cannot read a result that is unsolved
            for each in filter(None, hooks):
                context = context._replace(default_return_type=each(context))
            return context.default_return_type

        return run

    get_method_hook = get_function_hook

    # Attributes

    def get_attribute_hook(self, fullname: str) -> Callable[[AttributeContext], Type] | None:
        owner, _, name = fullname.rpartition(".")
        hook: Callable[[Site, AttributeContext], Type] = attributes.of_holder
        if owner == TENSOR:
            if name not in ("shape", "size", "T", "mT"):
                return None
            hook = partial(attributes.of_tensor, name)
        elif owner == loaders.FIELDS:
            hook = partial(loaders.field, name)
        else:
            info = None if _is_foreign(fullname) else names.find(owner)
            symbol = info.names.get(name) if isinstance(info, nodes.TypeInfo) else None
            if symbol is None or symbol.type is None or not names.mentions_ours(symbol.type):
                return None
        return self._at_site(hook, lambda context: context.default_attr_type)
