"""PyTorch's ops as a user would port them, by their names in its table of samples.

Each takes PyTorch's arguments, with our tensors in the place of its own, and gives what PyTorch does, or the first of
those results. It works around nothing: what our op cannot do is refused by the op, or here by `lacks`.
"""

import operator
from functools import partial

import typedtensor as tt
from typedtensor import linalg, nn

F = "nn.functional."
PORTS = {}


class Lacks(Exception):
    """An option of PyTorch's that our op does not have."""


def lacks(**options):
    for name, is_used in options.items():
        if is_used is not None and is_used is not False:
            raise Lacks(name)


def port(names, function=None):
    """Also a decorator."""
    if function is None:
        return partial(port, names)
    PORTS.update(dict.fromkeys(names.split(), function))
    return function


def method(name):
    return lambda x, *args, **keywords: getattr(x, name)(*args, **keywords)


def each(names, make, prefix=""):
    for name in names.split():
        port(prefix + name, make(name))


def as_dtype(x, dtype):
    return x if dtype is None else x.astype(dtype)


# Elementwise

each("abs sign square sqrt rsqrt reciprocal exp expm1 log log1p sin cos tanh erf floor ceil sigmoid round", method)
each("log2 log10 exp2 tan asin acos atan sinh cosh asinh acosh atanh logit lgamma digamma erfc erfinv trunc", method)
each("isnan isinf isfinite tril triu masked_fill", method)
each("maximum minimum atan2 hypot logaddexp xlogy fmod lerp isclose allclose outer kron", partial(getattr, tt))
each("neg mul pow eq ne lt le gt ge matmul", partial(getattr, operator))
port("round.decimals_0 round.decimals_3 round.decimals_neg_3", method("round"))
port("add", lambda a, b, alpha=1: a + (b if alpha == 1 else b * alpha))
port("sub", lambda a, b, alpha=1: a - (b if alpha == 1 else b * alpha))
port("div.no_rounding_mode true_divide", operator.truediv)
port("div.floor_rounding floor_divide", lambda a, b, rounding_mode="floor": a // b)
port("remainder", operator.mod)
port("mm bmm mv dot", operator.matmul)
port("bitwise_not", operator.invert)
for theirs, ours in {"and": "and_", "or": "or_", "xor": "xor", "left_shift": "lshift", "right_shift": "rshift"}.items():
    port(f"bitwise_{theirs}", getattr(operator, ours))
for name, ours in {"add": "add", "sub": "sub", "mul": "mul", "div": "truediv", "mod": "mod", "pow": "pow"}.items():
    port(f"__r{name}__", lambda a, b, ours=ours: getattr(operator, ours)(b, a))
port("max.binary", tt.maximum)
port("min.binary", tt.minimum)
port("clamp", lambda x, min=None, max=None: x.clip(min, max))
port("clamp_min", method("clip"))
port("clamp_max", lambda x, high: x.clip(high=high))
port("where", lambda a, mask, b: tt.where(mask, a, b))
port("nan_to_num", lambda x, nan=None, posinf=None, neginf=None: x.nan_to_num(nan or 0.0, posinf, neginf))
for name, dtype in {"float": tt.float32, "double": tt.float64, "half": tt.float16, "long": tt.int64}.items():
    port(name, lambda x, memory_format=None, dtype=dtype: x.astype(dtype))
port("item", method("item"))

each("relu selu mish silu gelu elu", method, F)
port(F + "logsigmoid", method("log_sigmoid"))
port(F + "glu", lambda x, dim=-1: x.glu(dim))
port(F + "leaky_relu", lambda x, negative_slope=0.01: x.leaky_relu(negative_slope))
port(F + "prelu", lambda x, weight: x.prelu(weight.reshape([-1, *[1] * (x.ndim - 2)][: x.ndim])))
port(F + "softplus", lambda x, beta=1.0, threshold=20: x.softplus(beta))
for name, layer in {"relu6": nn.ReLU6, "hardswish": nn.Hardswish, "hardsigmoid": nn.Hardsigmoid}.items():
    port(F + name, layer())

# Along axes


def reduction(name):
    def reduce(x, dim=None, keepdim=False, dtype=None):
        axis = None if dim in ((), []) and name not in ("any", "all") else dim
        return as_dtype(getattr(as_dtype(x, dtype), name)(axis, keepdim), dtype)

    return reduce


def spread(name):
    def reduce(x, dim=None, unbiased=True, keepdim=False, correction=None):
        dim, unbiased = (None, dim) if isinstance(dim, bool) else (dim, unbiased)
        return getattr(x, name)(dim, keepdim, int(unbiased) if correction is None else correction)

    return reduce


each("sum mean prod any all argmax argmin logsumexp nansum nanmean median", reduction)
each("var std", spread)
port("var.unbiased", spread("var"))
port("std.unbiased", spread("std"))
port("amax max.reduction_with_dim max.reduction_no_dim", reduction("max"))
port("amin min.reduction_with_dim min.reduction_no_dim", reduction("min"))
each(
    "cumsum cumprod cummax cummin logcumsumexp softmax log_softmax",
    lambda name: lambda x, dim, dtype=None: getattr(as_dtype(x, dtype), name)(dim),
)
port(
    "linalg.vector_norm",
    lambda x, ord=2, dim=None, keepdim=False: x.norm(dim or None if dim != 0 else 0, keepdim, p=ord),
)
port(F + "normalize", lambda x, p=2.0, dim=1, eps=1e-12: x.normalize(dim, p, eps))
port(F + "cosine_similarity", lambda a, b, dim=1, eps=1e-8: tt.cosine_similarity(a, b, dim, eps))
port("cdist", lambda a, b, p=2.0, compute_mode=None: tt.cdist(a, b, p))
port("sort", lambda x, dim=-1, descending=False, stable=False: x.sort(dim, descending))
port("argsort", lambda x, dim=-1, descending=False, stable=False: x.argsort(dim, descending))
port("topk", lambda x, k, dim=-1, largest=True, sorted=True: x.topk(k, dim, largest)[:1])
port("isin", method("isin"))
port(
    "nonzero argwhere",
    lambda x, as_tuple=False: list(x.nonzero().T) if as_tuple and x.ndim else lacks(as_tuple=as_tuple) or x.nonzero(),
)


@port("bincount")
def bincount(x, weights=None, minlength=0):
    is_whole = weights is not None and weights.dtype.kind != "float"
    return x.bincount(weights.astype(tt.float64) if is_whole else weights, minlength)


@port("quantile")
def quantile(x, q, dim=None, keepdim=False, interpolation="linear"):
    return x.quantile(q, dim, keepdim, method=interpolation)


@port("diff")
def diff(x, n=1, dim=-1, prepend=None, append=None):
    return tt.concat([each for each in (prepend, x, append) if each is not None] if n else [x], dim).diff(n, dim)


@port("unique")
def unique(x, sorted=True, return_inverse=False, return_counts=False, dim=None):
    return x.unique(return_inverse=return_inverse, return_counts=return_counts, axis=dim)


@port("searchsorted")
def searchsorted(x, values, out_int32=False, right=False, side=None, sorter=None):
    ordered = x if sorter is None else x.gather(sorter, -1)
    return as_dtype(
        ordered.searchsorted(values, side or ("right" if right else "left")), tt.int32 if out_int32 else None
    )


port("bucketize", lambda values, x, **options: searchsorted(x, values, **options))

# Layout

each("reshape unflatten permute transpose broadcast_to unsqueeze diag unfold tile flip chunk __getitem__", method)
each("T mT", operator.attrgetter)
port("view", method("reshape"))
port("movedim", method("moveaxis"))
port("repeat", method("tile"))
port("flatten", lambda x, start_dim=0, end_dim=-1: x.flatten(start_dim, end_dim))
port("flip", lambda x, dims: x.flip(dims))
port("roll", lambda x, shifts, dims=None: x.roll(shifts, dims))
port("squeeze squeeze.multiple", lambda x, dim=None: x.squeeze(dim))
port("diagonal linalg.diagonal", lambda x, offset=0, dim1=0, dim2=1: x.diagonal(offset, dim1, dim2))
port("linalg.diagonal", lambda x, offset=0, dim1=-2, dim2=-1: x.diagonal(offset, dim1, dim2))
port("split split.list_args split_with_sizes", lambda x, sizes, dim=0: x.split(sizes, dim))
port("cat", lambda tensors, dim=0: tt.concat(tensors, dim))
port("stack", lambda tensors, dim=0: tt.stack(tensors, dim))
port("repeat_interleave", lambda x, repeats, dim=None, output_size=None: x.repeat_interleave(repeats, dim))
port("meshgrid.variadic_tensors", tt.meshgrid)
port("meshgrid.list_of_tensors", lambda tensors, indexing: tt.meshgrid(*tensors, indexing=indexing))
port("linalg.cross", lambda a, b, dim=-1: tt.cross(a, b, dim))
port("tensordot", lambda a, b, dims=2: tt.tensordot(a, b, dims))
port("einsum", lambda tensors, spec: tt.einsum(spec, *tensors))


@port(f"constant_pad_nd {F}pad.constant {F}pad.reflect {F}pad.replicate {F}pad.circular")
def pad(x, widths, mode="constant", value=0):
    mode, value = (mode, value) if isinstance(mode, str) else ("constant", mode)
    pairs = [(0, 0)] * (x.ndim - len(widths) // 2) + list(zip(widths[::2], widths[1::2], strict=True))[::-1]
    return x.pad(pairs, value or 0, mode={"replicate": "edge", "circular": "wrap"}.get(mode, mode))


# By index

port("gather", lambda x, dim, index: x.gather(index, dim))
port("index_select", lambda x, dim, index: x.take(index.flatten(), dim))
port("take", lambda x, index: x.flatten().take(index))
port("scatter_add", lambda x, dim, index, source: x.scatter_add(index, source, dim))
port("index_add", lambda x, dim, index, source, alpha=1: x.index_add(index, source * alpha, dim))
port("index_put", lambda x, index, v, accumulate=False: getattr(x.at[tuple(index)], "add" if accumulate else "set")(v))
port(
    "index_copy",
    lambda x, dim, index, source: x.moveaxis(dim, 0).at[index].set(source.moveaxis(dim, 0)).moveaxis(0, dim),
)
port("index_fill", lambda x, dim, index, value: x.moveaxis(dim, 0).at[index].set(value).moveaxis(0, dim))
port(F + "one_hot", lambda x, num_classes=-1: x.one_hot(num_classes, tt.int64))


@port("scatter_reduce.sum scatter_reduce.mean scatter_reduce.amin scatter_reduce.amax")
def scatter_reduce(x, dim, index, source, reduce, include_self=True):
    return x.scatter_reduce(index, source, dim, reduce.removeprefix("a"), include_self=include_self)


@port("scatter")
def scatter(x, dim, index, source, reduce=None):
    return lacks(reduce=reduce) or x.scatter(index, source, dim)


# New tensors


def maker(name):
    def make(*args, device=None, requires_grad=False, **keywords):
        return getattr(tt, name)(*args, **keywords)

    return make


each("zeros ones full zeros_like ones_like full_like eye linspace logspace", maker)


@port("arange")
def arange(*args, end=None, dtype=None, device=None):
    numbers = [*args, *[end] * (end is not None)]
    return tt.arange(*(map(int, numbers) if dtype is tt.int64 else numbers), dtype=dtype)


# Images and sound


def convolution(name):
    def convolve(x, weight, bias=None, *args, **options):
        return getattr(x, name)(weight, *args, bias=bias, **options)

    return convolve


def max_pool(name):
    return lambda x, kernel_size, *args, return_indices=False, **options: getattr(x, name)(
        kernel_size, *args, **options
    )


def avg_pool(name):
    def pool(x, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, divisor_override=None):
        lacks(divisor_override=divisor_override)
        return getattr(x, name)(kernel_size, stride or None, padding, ceil_mode, count_include_pad)

    return pool


for rank in "123":
    each(f"conv{rank}d conv_transpose{rank}d", convolution, F)
    each(f"max_pool{rank}d", max_pool, F)
    each(f"avg_pool{rank}d", avg_pool, F)
    each(f"adaptive_avg_pool{rank}d", method, F)
    each(f"adaptive_max_pool{rank}d", lambda name: lambda x, size, return_indices=False: getattr(x, name)(size), F)
port(F + "grid_sample", method("grid_sample"))
port(F + "pixel_shuffle", lambda x, upscale_factor: x.pixel_shuffle(upscale_factor))
port(F + "pixel_unshuffle", lambda x, downscale_factor: x.pixel_unshuffle(downscale_factor))


def interpolate(x, size=None, scale_factor=None, mode="nearest", align_corners=None, recompute_scale_factor=None):
    if recompute_scale_factor:
        size, scale_factor = [int(each * scale_factor) for each in x.shape[2:]], None
    return getattr(x, f"upsample{x.ndim - 2}d")(scale_factor, size, mode, bool(align_corners))


each("nearest nearest-exact linear bilinear bicubic trilinear area", lambda name: interpolate, F + "interpolate.")
port("fft.rfft", lambda x, n=None, dim=-1, norm=None: x.rfft(n, dim, norm or "backward"))
port("fft.irfft", lambda x, n=None, dim=-1, norm=None: tt.stack([x, x * 0], -1).irfft(n, dim, norm or "backward"))


@port("stft")
def stft(x, return_complex=True, onesided=True, **options):
    return lacks(onesided=not onesided) or x.stft(**options)


# Layers


def loaded(layer, x, **state):
    layer = layer.astype(x.dtype) if x.dtype.kind == "float" else layer
    for name, value in state.items():
        if value is not None:
            getattr(layer, name).assign(value)
    return layer


@port(F + "linear")
def linear(x, weight, bias=None):
    return loaded(nn.Linear(weight.shape[1], weight.shape[0], bias is not None), x, weight=weight, bias=bias)(x)


@port(F + "embedding")
def embedding(table, index, padding_idx=None, max_norm=None, norm_type=2, scale_grad_by_freq=False, sparse=False):
    lacks(max_norm=max_norm)
    return loaded(nn.Embedding(*table.shape, padding_idx), table, weight=table)(index)


@port(F + "layer_norm")
def layer_norm(x, shape, weight=None, bias=None, eps=1e-5):
    return loaded(nn.LayerNorm(tuple(shape), eps), x, weight=weight, bias=bias)(x)


@port(F + "rms_norm")
def rms_norm(x, shape, weight=None, eps=None):
    return loaded(nn.RMSNorm(tuple(shape), eps), x, weight=weight)(x)


@port(F + "group_norm")
def group_norm(x, groups, weight=None, bias=None, eps=1e-5):
    return loaded(nn.GroupNorm(groups, x.shape[1], eps), x, weight=weight, bias=bias)(x)


@port(F + "instance_norm")
def instance_norm(
    x, running_mean=None, running_var=None, weight=None, bias=None, use_input_stats=True, momentum=0, eps=1e-5
):
    lacks(use_input_stats=not use_input_stats)
    layer = getattr(nn, f"InstanceNorm{x.ndim - 2}d")(x.shape[1], eps, affine=True)
    return loaded(layer, x, weight=weight, bias=bias)(x)


@port(F + "batch_norm")
def batch_norm(x, mean, var, weight=None, bias=None, training=False, momentum=0.1, eps=1e-5):
    layer = (nn.BatchNorm2d if x.ndim == 4 else nn.BatchNorm1d)(x.shape[min(1, x.ndim - 1)], eps)
    layer = loaded(layer, x, running_mean=mean, running_var=var, weight=weight, bias=bias)
    return (layer.train() if training else layer.eval())(x)


@port(F + "scaled_dot_product_attention")
def attention(q, k, v, attn_mask=None, dropout_p=0.0, is_causal=False, **options):
    mask, bias = (attn_mask, None) if attn_mask is not None and attn_mask.dtype is tt.bool_ else (None, attn_mask)
    if is_causal and q.shape[-2] != k.shape[-2]:  # ours lines the last query up with the last key
        mask, is_causal = tt.ones((q.shape[-2], k.shape[-2]), dtype=tt.bool_).tril(), False
    return nn.scaled_dot_product_attention(q, k, v, mask, is_causal, bias=bias, **options)


# Losses


def loss(name):
    return lambda *args, **options: getattr(nn, name)(*args, **options)


def by_class(name):
    def last(x, rank):
        return x.moveaxis(1, -1) if x.ndim == rank > 1 else x

    return lambda x, target, **options: getattr(nn, name)(last(x, x.ndim), last(target, x.ndim), **options)


each("mse_loss l1_loss smooth_l1_loss huber_loss triplet_margin_loss cosine_embedding_loss", loss, F)
each("binary_cross_entropy binary_cross_entropy_with_logits", loss, F)
each("cross_entropy nll_loss", by_class, F)


@port(F + "kl_div")
def kl_div(x, target, reduction="mean", log_target=False):
    terms = nn.kl_div(x, target, reduction="none" if reduction == "mean" else reduction, log_target=log_target)
    return terms.mean() if reduction == "mean" else terms


@port(F + "ctc_loss")
def ctc_loss(x, targets, *lengths, **options):
    return nn.ctc_loss(
        x.transpose(0, 1), targets, *[tt.tensor(n) if isinstance(n, list) else n for n in lengths], **options
    )


# Linear algebra

each("inv det slogdet", partial(getattr, linalg), "linalg.")
port("linalg.cholesky", lambda a, upper=False: linalg.cholesky(a.mT).mT if upper else linalg.cholesky(a))
port("linalg.eigvalsh", lambda a, UPLO="L": linalg.eigh(a if UPLO == "L" else a.mT)[0])
port("linalg.svdvals", lambda a: linalg.svd(a)[1])
port("linalg.lstsq", lambda a, b, driver=None: [linalg.lstsq(a, b)])
port("linalg.qr", linalg.qr)


@port("linalg.solve")
def solve(a, b):
    return linalg.solve(a, b[..., None])[..., 0] if b.shape == a.shape[:-1] else linalg.solve(a, b)


@port("linalg.solve_triangular")
def solve_triangular(a, b, upper, left=True, unitriangular=False):
    lacks(unitriangular=unitriangular)
    return (
        linalg.solve_triangular(a, b, upper=upper) if left else linalg.solve_triangular(a.mT, b.mT, upper=not upper).mT
    )
