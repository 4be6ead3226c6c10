"""Splits the work on a call: mypy checks all but the tensors' parameters and the dims, and the plugin solves those."""

from mypy.expandtype import expand_type
from mypy.types import (
    CallableType,
    Instance,
    Type,
    TypeVarId,
    TypeVarLikeType,
    TypeVarTupleType,
    TypeVarType,
    UnpackType,
    get_proper_type,
)

from typedtensor.mypy_plugin.encoding.names import (
    DEVICE,
    DIM,
    DTYPES,
    INT,
    MODULE,
    PLUGIN_TYPES,
    TENSOR,
    TUPLE,
    TYPES,
    anything,
    instance,
    is_a,
    members,
    parts,
    transform,
)

_ROLES = {INT: "dim", TUPLE: "shape", DTYPES + "DType": "dtype", DEVICE: "device", TYPES + "Tape": "tape"}


def role_of(variable: TypeVarLikeType) -> str | None:
    """What a type variable stands for, if that is the plugin's business."""
    if variable.fullname == TYPES + "Args":
        return "args"
    if not isinstance(variable, TypeVarType):
        return None
    bound = members(variable.upper_bound)[0]
    return next((role for name, role in _ROLES.items() if is_a(bound, name)), None)


def own_variables(signature: CallableType) -> list[TypeVarLikeType]:
    holders = [part for part in parts(signature) if is_a(part, TENSOR) or is_a(part, MODULE)]
    held = {inner.id for holder in holders for inner in parts(holder) if isinstance(inner, TypeVarLikeType)}

    def is_own(variable: TypeVarLikeType) -> bool:
        role = role_of(variable)
        return variable.id in held if role == "shape" or isinstance(variable, TypeVarTupleType) else role is not None

    return list(filter(is_own, signature.variables))


def unsolved(variable: TypeVarLikeType) -> Type:
    return instance(TUPLE, anything()) if isinstance(variable, TypeVarTupleType) else anything()


def erased(typ: Type) -> Type:
    """`typ` without anything that the plugin checks."""

    def change(part: Type) -> Type | None:
        if is_a(part, DIM):
            return instance(INT)
        if (is_a(part, TENSOR) or is_a(part, MODULE)) and not part.type.has_type_var_tuple_type:
            variables = zip(part.type.defn.type_vars, part.args, strict=False)
            return part.copy_modified(args=[anything() if role_of(each) else erased(arg) for each, arg in variables])
        return None

    return transform(typ, change)


def loosened(signature: CallableType) -> CallableType:
    """The signature for mypy to check. Its result holds the true one, in which mypy fills in what it solves."""
    own = own_variables(signature)
    blanks: dict[TypeVarId, Type] = {variable.id: unsolved(variable) for variable in own}

    def loose(declared: Type) -> Type:
        if isinstance(declared, TypeVarType) and declared.id in blanks:
            return declared.upper_bound
        if isinstance(declared, UnpackType) and isinstance(declared.type, TypeVarTupleType):
            return instance("builtins.object") if declared.type.id in blanks else declared
        return expand_type(erased(declared), blanks)

    return signature.copy_modified(
        arg_types=[loose(each) for each in signature.arg_types],
        ret_type=instance(PLUGIN_TYPES + "Pending", signature.copy_modified(variables=own)),
        variables=[variable for variable in signature.variables if variable not in own],
    )


def left_unsolved(result: Type) -> Type:
    """The result of a loosened signature, with nothing known of what the plugin would solve."""
    signature = pending(result)
    if signature is None:
        return result
    return expand_type(signature.ret_type, {each.id: unsolved(each) for each in signature.variables})


def pending(result: Type) -> CallableType | None:
    """The true signature, from the result of a loosened one."""
    proper = get_proper_type(result)
    if isinstance(proper, Instance) and proper.type.fullname == PLUGIN_TYPES + "Pending":
        signature = get_proper_type(proper.args[0])
        return signature if isinstance(signature, CallableType) else None
    return None
