"""The words for mistakes of dtype, device and tape. Dtypes and devices come as anything that prints as their name."""

from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["float", "number", "bool", "index", "bits", "int"]

_NEEDS: dict[Kind, tuple[str, str]] = {
    "float": ("a float tensor", "Convert it with .astype(tt.float32)."),
    "number": ("numbers", "Convert it with .astype(tt.float32), or use &, | and ~ for logic."),
    "bool": ("a bool_ tensor", "Compare it, as in mask != 0, or use .astype(tt.bool_)."),
    "index": ("integer indices", "Convert them with .astype(tt.int64)."),
    "bits": ("a bool_ tensor or integers", "Compare it, as in mask != 0, or use .astype(...)."),
    "int": ("integers", "Convert it with .astype(tt.int64)."),
}
_ATTENTION = (
    "scaled_dot_product_attention",
    "MultiheadAttention",
    "TransformerEncoderLayer",
    "TransformerDecoderLayer",
)


def dtype_mismatch(op: str, a: object, b: object) -> str:
    return f"{op}: the dtypes {a} and {b} differ. Convert one with .astype(...)."


def wrong_dtype(op: str, dtype: object, needs: Kind) -> str:
    what, remedy = _NEEDS[needs]
    if needs == "bool" and op in _ATTENTION and "float" in str(dtype):
        remedy = (
            "True keeps. For an additive mask of 0 and -inf write mask == 0, and for one of ones and zeros mask == 1."
            " Other numbers to add to the scores go in scaled_dot_product_attention's bias=."
        )
    return f"{op}: needs {what}, not {dtype}. {remedy}"


def wrong_kind(op: str, kind: str, dtype: object) -> str:
    wanted = {"float": "a float", "int": "an integer", "bool": "a bool_"}[kind]
    return f"{op}: expected {wanted} tensor, got {dtype}. Convert it with .astype(...)."


def scalar_mismatch(op: str, dtype: object, scalar: str = "float") -> str:
    return f"{op}: a Python {scalar} cannot meet a tensor of {dtype}. Convert the tensor with .astype(tt.float32)."


def device_mismatch(op: str, a: object, b: object) -> str:
    return f"{op}: the devices {a} and {b} differ. Move one with .to(device)."


def untraced_backward(op: str = "backward") -> str:
    return f"{op}: this tensor is not traced, so it has no gradients. Call .trace() on the input that it comes from."


def lost_gradient(op: str) -> str:
    return (
        f"{op}: a result that a parameter gave for an untraced input meets a tape, so the parameter would miss its "
        "gradient. Trace the layer's input, as in positions.on_tape_of(x) or fake.detach().trace(), or say that no "
        "gradient is wanted with result.detach()."
    )


def gradient_meets_tape(op: str) -> str:
    return (
        f"{op}: a gradient meets a tape, and one from backward() has no derivative. Get it from tt.grad(loss, x), or"
        " use .detach() to make it a constant."
    )


def no_gradient(what: str = "this tensor") -> str:
    return (
        f"gradients: there is none for {what}. They are kept for the float tensors that .trace() was called on and "
        "the parameters that are not frozen, if the loss depends on them."
    )


def no_gradients_at_all(op: str) -> str:
    return f"{op}: none of the parameters has a gradient. Trace the model's input, and check that it is not frozen."


def freed_tape(op: str = "backward") -> str:
    return f"{op}: an earlier backward() has freed steps that this loss needs. Give that call retain=True."


def stale_tape(op: str = "backward") -> str:
    return f"{op}: a parameter has changed since this tape was recorded. Run the forward pass again."


def stored_expression(name: str) -> str:
    return (
        f"{name}: an expression of parameters is not a parameter, and would not follow their updates. Compute it "
        "where it is used, or make it a parameter of its own with nn.parameter(...)."
    )
