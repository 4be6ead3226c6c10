"""The place in the user's code that is being checked, and the reporting of mistakes there."""

import os
from dataclasses import dataclass
from functools import cached_property

from mypy import nodes
from mypy.checker import TypeChecker
from mypy.errorcodes import ErrorCode
from mypy.maptype import map_instance_to_supertype
from mypy.server.subexpr import get_subexpressions
from mypy.types import CallableType, Instance, PartialType, Type, TypeVarType, get_proper_type
from mypy.typevars import fill_typevars

from typedtensor.mypy_plugin.encoding import names
from typedtensor.mypy_plugin.encoding.names import (
    DIM,
    DTYPES,
    MODULE,
    class_named,
    in_library,
    is_a,
    members,
    parts,
    transform,
)
from typedtensor.mypy_plugin.encoding.shapes import read_dim
from typedtensor.mypy_plugin.reading.rewriting import uses_tensors
from typedtensor.mypy_plugin.reading.source import CONSTRUCTORS, Source, called_names, path_of

SHAPE = ErrorCode("shape", "Check that the shapes of tensors fit", "typedtensor")
DTYPE = ErrorCode("dtype", "Check the dtypes of tensors", "typedtensor")
DEVICE = ErrorCode("device", "Check that tensors that meet share a device", "typedtensor")
TAPE = ErrorCode("tape", "Check that gradients exist and that none is lost", "typedtensor")
AMBIGUOUS = ErrorCode("shape-ambiguous", "Report legal shapes that are nearly always a mistake", "typedtensor")
UNKNOWN_SHAPE = ErrorCode("shape-unknown", "Report where a shape is lost", "typedtensor", default_enabled=False)

_PARAMETER = "typedtensor._ops.mutable.parameter"
_FORWARDS = ("__call__", "forward")


@dataclass(frozen=True)
class Problem:
    code: ErrorCode
    message: str
    where: nodes.Context | None = None


def failure_note(error: Exception) -> str:
    """What to say of a fault in the plugin, unless the traceback is asked for."""
    if os.environ.get("TYPEDTENSOR_PLUGIN_DEBUG"):
        raise error
    return (
        f"typedtensor's plugin failed here, so shapes were not checked: {error!r}. "
        "Set TYPEDTENSOR_PLUGIN_DEBUG=1 to see the traceback."
    )


def placement_of(info: nodes.TypeInfo) -> tuple[Type, ...] | None:
    """A module class's dtype and device, in terms of its own type variables."""
    own = fill_typevars(info) if info.has_base(MODULE) else None
    return map_instance_to_supertype(own, class_named(MODULE)).args if isinstance(own, Instance) else None


def _is_fresh(expr: nodes.Expression) -> bool:
    """Whether a layer or a parameter is built on the spot, and at most moved."""
    if not isinstance(expr, nodes.CallExpr) or not isinstance(expr.callee, nodes.RefExpr):
        return False
    if isinstance(expr.callee, nodes.MemberExpr) and expr.callee.name in ("to", "astype"):
        return _is_fresh(expr.callee.expr)
    return isinstance(expr.callee.node, nodes.TypeInfo) or expr.callee.fullname == _PARAMETER


class Site:
    def __init__(self, checker: TypeChecker, context: nodes.Context, sources: dict[str, Source]) -> None:
        self.checker = checker
        self.context = context
        self._sources = sources
        self.owner: nodes.TypeInfo | None = None
        self.function: nodes.FuncItem | None = None  # the outermost one inside the class, if there is a class
        for scope in checker.scope.stack:
            if isinstance(scope, nodes.TypeInfo):
                self.owner, self.function = scope, None
            elif isinstance(scope, nodes.FuncItem) and self.function is None:
                self.function = scope
        self.layer: nodes.Expression | None = None  # the one that is called here
        self.is_internal = in_library(checker.tree.fullname)
        self.is_strict = UNKNOWN_SHAPE in checker.options.enabled_error_codes

    @cached_property
    def source(self) -> Source:
        tree = self.checker.tree
        # After an edit the daemon keeps the tree, and gives it new statements.
        if tree.fullname not in self._sources or self._sources[tree.fullname].statements is not tree.defs:
            self._sources[tree.fullname] = Source(tree)
        return self._sources[tree.fullname]

    @property
    def uses_library(self) -> bool:
        return uses_tensors(self.checker.tree)

    def report(self, problem: Problem) -> None:
        if problem.code is SHAPE and self.source.is_for_some_turns(self.context.line):
            return  # a type cannot say which turn of a loop it is, and the interpreter can
        # Even an error that is switched off would make mypy reject an overload, so it must not be raised at all.
        wanted = problem.code is not UNKNOWN_SHAPE or (
            self.is_strict
            and not self._follows_a_mistake()
            and not (self.source.followed and self.source.followed(self.context))
        )
        if wanted and not self.is_internal and problem.code not in self.checker.options.disabled_error_codes:
            # If `a * b` fails, mypy hides the error, tries `b.__rmul__(a)` and then says something vaguer of its own.
            is_operator = isinstance(self.context, (nodes.OpExpr, nodes.ComparisonExpr, nodes.OperatorAssignmentStmt))
            watchers = self.checker.errors._watchers
            hiding = [watchers.pop()] if is_operator and watchers else []
            # A layer that is an attribute is named.
            is_named = isinstance(self.layer, nodes.MemberExpr) and not problem.where
            name = ".".join(path_of(self.layer)) + ": " if is_named else ""
            self.checker.fail(name + problem.message, problem.where or self.context, code=problem.code)
            watchers += hiding
            if problem.code is not UNKNOWN_SHAPE:
                self.source.faulty_lines.add((problem.where or self.context).line)

    def _follows_a_mistake(self) -> bool:
        """Whether a shape may be unknown here only because of an error that has been reported already."""
        errors = self.checker.errors
        lines = range(self.function.line if self.function else 0, (self.context.end_line or self.context.line) + 1)
        return any(each.code == SHAPE and each.line in lines for each in errors.error_info_map.get(errors.file, ()))

    def type_of(self, expr: nodes.Expression | None) -> Type | None:
        """The type of an expression that mypy has been through already."""
        if expr is None:
            return None
        if isinstance(expr, nodes.TempNode):
            return get_proper_type(expr.type)
        if self.checker.has_type(expr):
            return get_proper_type(self.checker.lookup_type(expr))
        if isinstance(expr, nodes.RefExpr) and isinstance(expr.node, nodes.Var):
            declared = get_proper_type(expr.node.type)
            return None if isinstance(declared, PartialType) else declared
        return None

    def infer(self, expr: nodes.Expression, expected: Type | None = None) -> Type:
        """The type of an expression that mypy has yet to come to. It will report the errors when it does."""
        with self.checker.msg.filter_errors():
            return get_proper_type(self.checker.expr_checker.accept(expr, expected))

    def _serves(self, roots: tuple[str, ...]) -> bool:
        """Whether this is one of the methods `roots`, or a helper that they call."""
        if self.owner is None or self.function is None:
            return False
        methods = [each for each in self.owner.defn.defs.body if isinstance(each, nodes.FuncDef) and each.name in roots]
        return self.function.name in roots or any(self.function.name in called_names(each) for each in methods)

    @cached_property
    def placement(self) -> tuple[Type, ...] | None:
        """The dtype and device of the module whose method this is."""
        is_static = isinstance(self.function, nodes.FuncDef) and self.function.is_static
        is_class = isinstance(self.function, nodes.FuncDef) and self.function.is_class
        return placement_of(self.owner) if self.owner and not is_static and not is_class else None

    @cached_property
    def is_building(self) -> bool:
        """Whether a module is being built here, so that what is made will follow it to any dtype and device."""
        if self.placement is None:
            return False
        return not isinstance(self.function, nodes.FuncDef) or (self._serves(CONSTRUCTORS) and not self.is_forward)

    @cached_property
    def is_forward(self) -> bool:
        """Whether this is a module's forward pass, whose caller will sooner or later bring a tape."""
        return self.placement is not None and self._serves(_FORWARDS)

    @cached_property
    def independent_dims(self) -> set[object]:
        """The function's own dims that every caller chooses freely, unlike a module's or an optional argument's."""
        signature = self.function.type if self.function else None
        if not isinstance(signature, CallableType):
            return set()
        required = [each for each in signature.arg_types if len(members(each)) == 1]
        found = [part for each in required for part in parts(each) if isinstance(part, TypeVarType)]
        return {read_dim(each) for each in found if each.id.raw_id < 0}

    @cached_property
    def compares_shapes(self) -> bool:
        """Whether the code here tests shapes, so that a branch may be taken just when they fit."""
        scope = self.function or self.checker.tree
        tests = [each for each in get_subexpressions(scope) if isinstance(each, nodes.ComparisonExpr)]
        sides = [side for test in tests if self.source.is_conditional(test.line) for side in test.operands]
        return any(is_a(self.type_of(side), DIM) or {"shape", "ndim"} & set(path_of(side)) for side in sides)

    @property
    def is_restated(self) -> bool:
        """Whether `expect_shape` is called on this expression, perhaps further along a chain of methods."""
        return self.context in self.source.restated

    def adopt(self, typ: Type) -> Type:
        """While a module is being built, float32 is its own dtype, and any device its own device."""
        if self.placement is None or not self.is_building:
            return typ
        dtype, device = self.placement
        return transform(
            typ, lambda part: dtype if is_a(part, DTYPES + "float32") else device if is_a(part, names.DEVICE) else None
        )

    def is_rebound_later(self, expr: nodes.Expression | None) -> bool:
        """Whether `expr` is a global that may be moved between this function's definition and its call."""
        if self.function is None or not isinstance(expr, nodes.NameExpr) or expr.kind != nodes.GDEF:
            return False
        lines = [each.target.line for each in self.source.bindings.get(expr.name, ()) if each.target.node is expr.node]
        return len(lines) > 1 and max(lines) > self.context.line

    def may_be_frozen(self, expr: nodes.Expression | None) -> bool:
        """Whether the layer or parameter `expr` may be frozen, as far as this file can tell."""
        source = self.source
        if expr is None:
            return bool(source.frozen)
        path = path_of(expr)
        if _is_fresh(expr):
            return False
        if path[:1] == ["self"] and len(path) > 1 and self.owner and not source.freezes_at_large:
            attribute = self.owner.get(path[1])
            values = [each.value for each in source.attribute_bindings(path[1], attribute and attribute.node)]
            if values and all(value and (_is_fresh(value) or path_of(value)[-1:] == ["parameter"]) for value in values):
                return not source.frozen.isdisjoint(path[1:])
        if source.frozen or not path:
            return True
        # What comes from another file may have been frozen there.
        if path[0] == "self":
            return self.owner is None or self.owner.name not in source.called
        if self.function and path[0] in self.function.arg_names:
            return self.function.name not in source.called
        return path[0] not in source.bindings
