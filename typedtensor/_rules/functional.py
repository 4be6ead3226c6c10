"""Rules for attention, and the checks that the layers of `nn` share."""

from collections.abc import Sequence

from typedtensor._errors import ShapeError
from typedtensor._rules.arguments import Dims, axis_index, fits, integer, per_axis, replaced
from typedtensor._rules.arithmetic import broadcast, stretches_to
from typedtensor._rules.dims import below, differ, divide, shapes_differ, show


def scaled_dot_product_attention(
    q: Dims, k: Dims, v: Dims, mask: Dims | None = None, bias: Dims | None = None, enable_gqa: bool = False
) -> Dims:
    op = "scaled_dot_product_attention"
    if min(len(q), len(k), len(v)) < 2:
        raise ShapeError(f"{op}: q, k and v must be (..., length, features), not {show(q)}, {show(k)} and {show(v)}")
    if differ(q[-1], k[-1]):
        raise ShapeError(f"{op}: q {show(q)} and k {show(k)} must have the same last dim, not {q[-1]} and {k[-1]}")
    if differ(k[-2], v[-2]):
        raise ShapeError(f"{op}: k {show(k)} and v {show(v)} must have the same length, not {k[-2]} and {v[-2]}")
    batches = [x[:-2] for x in (q, k, v)]
    if enable_gqa:
        if min(len(q), len(k), len(v)) < 3 or differ(k[-3], v[-3]) or _leaves_remainder(q[-3], k[-3]):
            raise ShapeError(
                f"{op}: with enable_gqa, q {show(q)}, k {show(k)} and v {show(v)} must be (..., heads, length, "
                "features), where k and v have one number of heads, which divides that of q"
            )
        batches = [(*x[:-1], q[-3]) for x in batches]
    try:
        batch = broadcast(op, *batches)
    except ShapeError:
        raise ShapeError(
            f"{op}: the batch dims of q {show(q)}, k {show(k)} and v {show(v)} do not broadcast. "
            "Heads go before the length: (batch, heads, length, features). If k has fewer, pass enable_gqa=True."
        ) from None
    attention_mask(op, "mask", mask, (*batch, q[-2], k[-2]))
    attention_mask(op, "bias", bias, (*batch, q[-2], k[-2]))
    return (*batch, q[-2], v[-1])


def _leaves_remainder(size: int, divisor: int) -> bool:
    """False if either is a symbol, of which that cannot be known."""
    return type(size) is type(divisor) is int and size != divisor and (divisor == 0 or size % divisor != 0)


def rotary_embedding(x: Dims, positions: Dims | None = None, frequencies: Dims | None = None) -> Dims:
    op = "rotary_embedding"
    if len(x) < 2:
        raise ShapeError(f"{op}: x must be (..., length, features), not {show(x)}")
    if positions is not None and len(positions) not in (0, 1, len(x) - 1):
        raise ShapeError(
            f"{op}: the positions {show(positions)} must be (length,), or have an axis for each of {show(x[:-1])}. "
            "For (batch, length) write positions[:, None], so that it does not line up with the heads."
        )
    if positions is not None and not stretches_to(positions, x[:-1]):
        raise ShapeError(f"{op}: the positions {show(positions)} do not broadcast to {show(x[:-1])}")
    if frequencies is None:
        if _leaves_remainder(x[-1], 2):
            raise ShapeError(f"{op}: the features of x {show(x)} turn in pairs, so their number must be even")
    elif len(frequencies) != 1 or below(x[-1], 2 * frequencies[0]):
        raise ShapeError(f"{op}: x {show(x)} takes at most one frequency for each pair, not {show(frequencies)}")
    return x


def attention_mask(op: str, name: str, mask: Dims | None, scores: Dims) -> None:
    if mask is not None and not stretches_to(mask, scores):
        raise ShapeError(f"{op}: the {name} {show(mask)} does not broadcast to the scores {show(scores)}")


def layer_input(op: str, x: Dims, *pattern: int | str) -> Dims:
    """x, if it matches a layer's pattern: sizes, names that stand for any size, and at most one "..."."""
    named: Sequence[int | str] = pattern
    if "..." in pattern and len(x) >= len(pattern) - 1:
        place = pattern.index("...")
        named = (*pattern[:place], *["..."] * (len(x) - len(pattern) + 1), *pattern[place + 1 :])
    fixed = [(size, wanted) for size, wanted in zip(x, named, strict=False) if not isinstance(wanted, str)]
    if len(named) != len(x) or any(differ(size, wanted) for size, wanted in fixed):
        raise ShapeError(f"{op}: expected shape ({', '.join(map(str, pattern))}), got {show(x)}")
    return x


def even_split(op: str, size_name: str, size: int, count_name: str, count: int) -> int:
    """The size of each part, where a layer splits its features into heads or its channels into groups."""
    part: int | None = divide(integer(op, size_name, size, 0), integer(op, count_name, count, 1))
    if part is None:
        raise ShapeError(f"{op}: {size_name} {size} is not divisible by {count_name} {count}")
    return part


def conv_weight(
    op: str, axes: int, in_channels: int, out_channels: int, kernel_size: int | Sequence[int], groups: int = 1
) -> Dims:
    """The shape of a convolution layer's weight. A transposed convolution has its channels the other way round."""
    inputs = even_split(op, "in_channels", in_channels, "groups", groups)
    outputs = even_split(op, "out_channels", out_channels, "groups", groups)
    channels = (inputs * groups, outputs) if op.startswith("ConvTranspose") else (outputs * groups, inputs)
    return fits(op, (*channels, *per_axis(op, "kernel_size", kernel_size, axes, 1)))


def channels_first(op: str, axes: int, x: Dims, channels: int | str = "C") -> Dims:
    """x, if it is a batch with these channels and this many spatial axes."""
    return layer_input(op, x, "N", channels, *("DHW"[-axes:] if axes > 1 else "L"))


def glu(x: Dims, axis: int = -1) -> Dims:
    axis = axis_index("glu", x, axis)
    if (half := divide(x[axis], 2)) is None:
        raise ShapeError(f"glu: axis {axis} of {show(x)} must have an even size, to be cut in two")
    return replaced(x, axis, half)


def batch_norm_1d(x: Dims, channels: int) -> Dims:
    return layer_input("BatchNorm1d", x, "N", channels, *(["L"] if len(x) > 2 else []))


def residual(x: Dims, y: Dims) -> Dims:
    """y is what the layer inside gave for x."""
    if shapes_differ(x, y):
        raise ShapeError(residual_mismatch(x, y))
    return x


def residual_mismatch(x: Dims, y: Dims) -> str:
    return f"Residual: the layer must keep its input's shape, but takes {show(x)} to {show(y)}"


def multihead_attention(
    op: str,
    features: int,
    heads: int,
    query: Dims,
    key: Dims,
    value: Dims,
    mask: Dims | None = None,
    key_mask: Dims | None = None,
) -> Dims:
    """A mask of three dims is one for each example, and holds for all heads."""
    batch, length, _ = layer_input(op, query, "B", "T", features)
    _, sources, _ = layer_input(op, key, batch, "S", features)
    layer_input(op, value, batch, sources, features)
    per_head = mask is not None and len(mask) > 3
    attention_mask(op, "mask", mask, (batch, heads, length, sources) if per_head else (batch, length, sources))
    if key_mask is not None and shapes_differ(key_mask, (batch, sources)):
        raise ShapeError(f"{op}: the key mask must be {show((batch, sources))}, not {show(key_mask)}")
    return query


def recurrent_state(op: str, state: Dims, wanted: Dims) -> Dims:
    if shapes_differ(state, wanted):
        raise ShapeError(f"{op}: the state must be {show(wanted)}, not {show(state)}")
    return wanted


def recurrent_mask(op: str, x: Dims, mask: Dims | None) -> None:
    if mask is not None and shapes_differ(mask, x[:2]):
        raise ShapeError(f"{op}: the mask must be {show(x[:2])}, not {show(mask)}")


def recurrent(
    op: str, x: Dims, input_size: int, hidden_size: int, num_layers: int = 1, bidirectional: bool = False
) -> tuple[Dims, Dims]:
    """The shapes of the output and of the state."""
    batch, length, _ = layer_input(op, x, "B", "T", input_size)
    if length == 0:
        raise ShapeError(f"{op}: the sequences of {show(x)} have no steps")
    directions = 2 if bidirectional else 1
    return (batch, length, directions * hidden_size), (directions * num_layers, batch, hidden_size)
