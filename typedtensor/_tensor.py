"""The tensor. Each method's signature and documentation are with its op, in `_ops`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Generic, TypeAlias

from typing_extensions import TypeVar

from typedtensor import _gradients, _rules
from typedtensor._core import variables
from typedtensor._core.tensor import TensorBase
from typedtensor._devices import Device
from typedtensor._dtypes import DType, bool_
from typedtensor._ops import (
    activations,
    arithmetic,
    arrays,
    bits,
    choose,
    compare,
    conv,
    convert,
    copying,
    dlpack,
    fourier,
    functions,
    interop,
    join,
    matmul,
    mutable,
    order,
    pool,
    random,
    reduce,
    resize,
    sampling,
    searching,
    slicing,
    special,
    statistics,
    tracing,
    writes,
)
from typedtensor._ops import dropout as dropping
from typedtensor._ops import gather as gathering
from typedtensor._ops import rearrange as rearranging
from typedtensor._ops import reshape as reshaping
from typedtensor._ops import scatter as scattering
from typedtensor._ops import softmax as softmaxes
from typedtensor._rules import arrays as array_rules
from typedtensor._rules import pytorch_names
from typedtensor._rules.tapes import TRACED, WEIGHT
from typedtensor._types import NoTape, Omitted, Tape, Traced, Weight

_Shape = TypeVar("_Shape", bound=tuple[Any, ...], default=tuple[Any, ...])
_DType = TypeVar("_DType", bound=DType, default=Any)
_Device = TypeVar("_Device", bound=Device, default=Any)
_Tape = TypeVar("_Tape", bound=Tape, default=Any)


class Tensor(TensorBase, Generic[_Shape, _DType, _Device, _Tape]):
    """An immutable array whose type is `Tensor[shape, dtype, device, tape]`. Make one with `tt.tensor` and its kin.

    >>> x = tt.zeros((2, 3))
    >>> x.shape, x.dtype, x.device, x.tape is tt.NoTape
    ((2, 3), float32, Cpu(), True)
    """

    __slots__ = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self._data.shape

    @property
    def dtype(self) -> type[_DType]:
        """The type of the elements."""
        return self._data.dtype  # type: ignore[return-value]  # a buffer's dtype is not tracked statically

    @property
    def device(self) -> _Device:
        """Where the elements are."""
        device: _Device = self._device
        return device

    @property
    def tape(self) -> type[Tape]:
        """`NoTape`, `Traced` or `Weight`."""
        return Traced if self._state == TRACED else Weight if self._state == WEIGHT else NoTape

    @property
    def is_frozen(self) -> bool:
        """Whether this is a parameter that is frozen, by itself or with its module."""
        return variables.is_frozen(self)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._data.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._data.shape)

    @property
    def T(self) -> Tensor[Any, _DType, _Device, _Tape]:
        """The transpose of a matrix.

        >>> tt.tensor([[1, 2]]).T.tolist()
        [[1], [2]]
        """
        _rules.T(self.shape)
        return reshaping.transpose(self, 0, 1)

    @property
    def mT(self) -> Tensor[Any, _DType, _Device, _Tape]:
        """The transpose of each matrix in a batch: the last two axes swap.

        >>> tt.zeros((5, 2, 3)).mT.shape
        (5, 3, 2)
        """
        array_rules.mT(self.shape)
        return reshaping.transpose(self, -2, -1)

    @property
    def at(self) -> writes.At[Tensor[_Shape, _DType, _Device, _Tape]]:
        """`x.at[index].set(value)` is a new tensor: x with `value` in the place of `x[index]`. `.add(value)` adds it.

        The index is any that `x[...]` takes. The value is a number, or a tensor that broadcasts to `x[index]`. Where
        an index repeats, `set` keeps the last value and `add` adds them all.

        >>> x = tt.zeros((2, 3))
        >>> x.at[:, 1:].set(1).at[[0, 0], 0].add(tt.tensor([2.0, 3.0])).tolist()
        [[5.0, 1.0, 1.0], [0.0, 1.0, 1.0]]
        """
        return writes.At(self)

    # Tapes
    trace = tracing.trace
    detach = tracing.detach
    on_tape_of = tracing.on_tape_of
    backward = _gradients.backward
    assign = mutable.assign
    freeze = mutable.freeze
    unfreeze = mutable.unfreeze

    # Conversion
    to = convert.to
    astype = convert.astype
    item = interop.item
    tolist = interop.tolist
    numpy = interop.numpy

    # Operators
    __neg__ = arithmetic.negative
    __add__ = arithmetic.add
    __sub__ = arithmetic.subtract
    __mul__ = arithmetic.multiply
    __truediv__ = arithmetic.divide
    __floordiv__ = arithmetic.floor_divide
    __mod__ = arithmetic.remainder
    __pow__ = arithmetic.power
    __radd__ = arithmetic.reflected_add
    __rsub__ = arithmetic.reflected_subtract
    __rmul__ = arithmetic.reflected_multiply
    __rtruediv__ = arithmetic.reflected_divide
    __rfloordiv__ = arithmetic.reflected_floor_divide
    __rmod__ = arithmetic.reflected_remainder
    __rpow__ = arithmetic.reflected_power
    __matmul__ = matmul.matmul
    if TYPE_CHECKING:  # pyright would take an assignment's type from `object`, and so give a bool

        def __eq__(self, other: Tensor[Any, _DType, _Device, Any] | float) -> Tensor[Any, bool_, _Device, Any]: ...  # type: ignore[override]  # elementwise
        def __ne__(self, other: Tensor[Any, _DType, _Device, Any] | float) -> Tensor[Any, bool_, _Device, Any]: ...  # type: ignore[override]  # likewise

    else:
        __eq__, __ne__ = compare.equal, compare.not_equal
    __lt__ = compare.less
    __le__ = compare.less_equal
    __gt__ = compare.greater
    __ge__ = compare.greater_equal
    __and__ = bits.and_
    __rand__ = bits.reflected_and_
    __or__ = bits.or_
    __ror__ = bits.reflected_or_
    __xor__ = bits.xor
    __rxor__ = bits.reflected_xor
    __lshift__ = bits.shift_left
    __rlshift__ = bits.reflected_shift_left
    __rshift__ = bits.shift_right
    __rrshift__ = bits.reflected_shift_right
    __invert__ = bits.invert
    __abs__ = functions.abs_
    __getitem__ = slicing.getitem
    __iter__ = slicing.iterate

    # Elementwise
    abs = functions.abs_
    sign = functions.sign
    square = functions.square
    sqrt = functions.sqrt
    rsqrt = functions.rsqrt
    reciprocal = functions.reciprocal
    exp = functions.exp
    expm1 = functions.expm1
    log = functions.log
    log1p = functions.log1p
    sin = functions.sin
    cos = functions.cos
    tanh = functions.tanh
    erf = functions.erf
    floor = functions.floor
    ceil = functions.ceil
    round = functions.round_
    isnan = functions.isnan
    isinf = functions.isinf
    isfinite = functions.isfinite
    nan_to_num = functions.nan_to_num
    log2 = special.log2
    log10 = special.log10
    exp2 = special.exp2
    tan = special.tan
    asin = special.asin
    acos = special.acos
    atan = special.atan
    sinh = special.sinh
    cosh = special.cosh
    asinh = special.asinh
    acosh = special.acosh
    atanh = special.atanh
    log_sigmoid = special.log_sigmoid
    logit = special.logit
    lgamma = special.lgamma
    digamma = special.digamma
    erfc = special.erfc
    erfinv = special.erfinv
    trunc = special.trunc
    relu = activations.relu
    leaky_relu = activations.leaky_relu
    prelu = activations.prelu
    elu = activations.elu
    sigmoid = activations.sigmoid
    softplus = activations.softplus
    silu = activations.silu
    gelu = activations.gelu
    selu = activations.selu
    mish = activations.mish
    glu = activations.glu
    clip = choose.clip
    masked_fill = choose.masked_fill
    tril = choose.tril
    triu = choose.triu
    dropout = dropping.dropout

    # Along axes
    sum = reduce.sum_
    mean = reduce.mean
    prod = reduce.prod
    max = reduce.max_
    min = reduce.min_
    any = reduce.any_
    all = reduce.all_
    var = reduce.var
    std = reduce.std
    logsumexp = reduce.logsumexp
    argmax = reduce.argmax
    argmin = reduce.argmin
    norm = reduce.norm
    normalize = reduce.normalize
    softmax = softmaxes.softmax
    log_softmax = softmaxes.log_softmax
    cumsum = order.cumsum
    cumprod = order.cumprod
    cummax = order.cummax
    cummin = order.cummin
    logcumsumexp = order.logcumsumexp
    diff = arrays.diff
    sort = order.sort
    argsort = order.argsort
    topk = order.topk
    categorical = random.categorical
    multinomial = random.multinomial
    bernoulli = random.bernoulli

    # Searches and statistics
    nonzero = searching.nonzero
    unique = searching.unique
    bincount = searching.bincount
    searchsorted = searching.searchsorted
    isin = searching.isin
    median = statistics.median
    quantile = statistics.quantile
    nansum = statistics.nansum
    nanmean = statistics.nanmean

    # Layout
    expect_shape = reshaping.expect_shape
    reshape = reshaping.reshape
    flatten = reshaping.flatten
    unflatten = reshaping.unflatten
    squeeze = reshaping.squeeze
    unsqueeze = reshaping.unsqueeze
    permute = reshaping.permute
    transpose = reshaping.transpose
    moveaxis = reshaping.moveaxis
    broadcast_to = reshaping.broadcast_to
    diag = arrays.diag
    diagonal = arrays.diagonal
    unfold = arrays.unfold
    repeat_interleave = arrays.repeat_interleave
    chunk = join.chunk
    split = join.split
    pad = rearranging.pad
    flip = rearranging.flip
    roll = rearranging.roll
    tile = rearranging.tile
    rearrange = rearranging.rearrange

    # Index tensors
    gather = gathering.gather
    scatter = scattering.scatter
    scatter_add = scattering.scatter_add
    scatter_reduce = scattering.scatter_reduce
    index_add = scattering.index_add
    take = gathering.take
    select = gathering.select
    one_hot = gathering.one_hot

    # Windows
    conv1d = conv.conv1d
    conv2d = conv.conv2d
    conv3d = conv.conv3d
    conv_transpose1d = conv.conv_transpose1d
    conv_transpose2d = conv.conv_transpose2d
    conv_transpose3d = conv.conv_transpose3d
    max_pool1d = pool.max_pool1d
    max_pool2d = pool.max_pool2d
    max_pool3d = pool.max_pool3d
    avg_pool1d = pool.avg_pool1d
    avg_pool2d = pool.avg_pool2d
    avg_pool3d = pool.avg_pool3d
    adaptive_max_pool1d = pool.adaptive_max_pool1d
    adaptive_max_pool2d = pool.adaptive_max_pool2d
    adaptive_max_pool3d = pool.adaptive_max_pool3d
    adaptive_avg_pool1d = pool.adaptive_avg_pool1d
    adaptive_avg_pool2d = pool.adaptive_avg_pool2d
    adaptive_avg_pool3d = pool.adaptive_avg_pool3d
    upsample1d = resize.upsample1d
    upsample2d = resize.upsample2d
    upsample3d = resize.upsample3d
    grid_sample = sampling.grid_sample
    pixel_shuffle = resize.pixel_shuffle
    pixel_unshuffle = resize.pixel_unshuffle

    # Signals
    rfft = fourier.rfft
    irfft = fourier.irfft
    stft = fourier.stft

    # Python's and NumPy's protocols
    __repr__ = interop.describe
    __array__ = interop.as_array
    __numpy_dtype__ = property(interop.numpy_dtype)
    __dlpack__ = dlpack.export
    __dlpack_device__ = dlpack.export_device
    __reduce__ = copying.pickled
    __hash__ = object.__hash__
    # Or else NumPy would compute `array + tensor` itself, and drop the tape.
    __array_ufunc__ = None

    def __copy__(self) -> AnyTensor:
        return copying.duplicate(self)

    def __deepcopy__(self, memo: object) -> AnyTensor:
        return copying.duplicate(self)

    def __len__(self) -> int:
        _rules.leading("len", self.shape)
        return self.shape[0]

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"a tensor of shape {self.shape} is neither true nor false. Use .any() or .all().")
        return bool(interop.item(self))

    def __float__(self) -> float:
        return float(interop.item(self))

    def __int__(self) -> int:
        return int(interop.item(self))

    def __format__(self, spec: str) -> str:
        return format(interop.item(self), spec) if spec else repr(self)

    if not TYPE_CHECKING:  # hidden, so that a checker still refuses the assignment

        def __setitem__(self, index, value):
            raise TypeError(pytorch_names.IMMUTABLE)

        def __class_getitem__(cls, given):
            given = given if isinstance(given, tuple) else (given,)
            return super().__class_getitem__(given + (Omitted,) * (4 - len(given)))

    pytorch_names.advise_on_keywords(locals(), __name__, "Tensor")
    pytorch_names.advise(locals(), pytorch_names.TENSOR)


# What the package's own code passes around, once an op's checks have taken over from the checker's.
AnyTensor: TypeAlias = Tensor[Any, Any, Any, Any]
