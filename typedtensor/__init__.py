"""Deep learning with shapes, dtypes, devices and tapes that mypy checks."""

import importlib.util as _importlib_util
import typing as _typing

from typedtensor import custom, data, linalg, nn, optim, testing
from typedtensor._backends.threads import get_num_threads, set_num_threads
from typedtensor._checked import checked
from typedtensor._checkpoints import load, read_tensors, save, stored_dtype
from typedtensor._compile import compile
from typedtensor._core.autocast import autocast
from typedtensor._devices import Cpu, Cuda, Device, OpenCL, cuda_if_available, device
from typedtensor._dry_run import dry_run
from typedtensor._dtypes import DType, bfloat16, bool_, float16, float32, float64, int32, int64, uint8
from typedtensor._errors import CompileError, DeviceError, DTypeError, ExportError, FormatError, ShapeError, TapeError
from typedtensor._gradients import Gradients
from typedtensor._onnx import OnnxSignature, export_onnx
from typedtensor._ops.arrays import meshgrid
from typedtensor._ops.choose import lerp, maximum, minimum, where
from typedtensor._ops.compare import allclose, isclose
from typedtensor._ops.creation import (
    arange,
    eye,
    full,
    full_like,
    linspace,
    logspace,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from typedtensor._ops.distances import cdist, cosine_similarity
from typedtensor._ops.dlpack import from_dlpack
from typedtensor._ops.einsum import einsum
from typedtensor._ops.fourier import hann_window
from typedtensor._ops.interop import from_numpy, tensor
from typedtensor._ops.join import concat, stack
from typedtensor._ops.products import cross, kron, outer, tensordot
from typedtensor._ops.random import rand, rand_like, randint, randn, randn_like, randperm
from typedtensor._ops.special import atan2, fmod, hypot, logaddexp, xlogy
from typedtensor._random import Generator, manual_seed
from typedtensor._rules import pytorch_names as _pytorch_names
from typedtensor._tensor import Tensor
from typedtensor._transforms.grad import grad, hessian, jacobian
from typedtensor._transforms.jvp import jvp
from typedtensor._transforms.recompute import recompute
from typedtensor._transforms.vmap import vmap
from typedtensor._types import (
    DT,
    Add,
    Bool,
    Bs,
    Dev,
    Dim,
    Div,
    Float,
    Int,
    Mul,
    NoTape,
    Shape,
    Sub,
    Tape,
    Tp,
    Traced,
    Weight,
)
from typedtensor.nn._quantize import quantize

__all__ = [
    "DT",
    "Add",
    "Bool",
    "Bs",
    "CompileError",
    "Cpu",
    "Cuda",
    "DType",
    "DTypeError",
    "Dev",
    "Device",
    "DeviceError",
    "Dim",
    "Div",
    "ExportError",
    "Float",
    "FormatError",
    "Generator",
    "Gradients",
    "Int",
    "Mul",
    "NoTape",
    "OnnxSignature",
    "OpenCL",
    "Shape",
    "ShapeError",
    "Sub",
    "Tape",
    "TapeError",
    "Tensor",
    "Tp",
    "Traced",
    "Weight",
    "allclose",
    "arange",
    "atan2",
    "autocast",
    "bfloat16",
    "bool_",
    "cdist",
    "checked",
    "compile",
    "concat",
    "cosine_similarity",
    "cross",
    "cuda_if_available",
    "custom",
    "data",
    "device",
    "dry_run",
    "einsum",
    "export_onnx",
    "eye",
    "float16",
    "float32",
    "float64",
    "fmod",
    "from_dlpack",
    "from_numpy",
    "full",
    "full_like",
    "get_num_threads",
    "grad",
    "hann_window",
    "hessian",
    "hypot",
    "int32",
    "int64",
    "isclose",
    "jacobian",
    "jvp",
    "kron",
    "lerp",
    "linalg",
    "linspace",
    "load",
    "logaddexp",
    "logspace",
    "manual_seed",
    "maximum",
    "meshgrid",
    "minimum",
    "nn",
    "ones",
    "ones_like",
    "optim",
    "outer",
    "quantize",
    "rand",
    "rand_like",
    "randint",
    "randn",
    "randn_like",
    "randperm",
    "read_tensors",
    "recompute",
    "save",
    "set_num_threads",
    "stack",
    "stored_dtype",
    "tensor",
    "tensordot",
    "testing",
    "uint8",
    "vmap",
    "where",
    "xlogy",
    "zeros",
    "zeros_like",
]

if not _typing.TYPE_CHECKING:  # hidden, or a checker would take any name
    if _importlib_util.find_spec("einops"):
        from typedtensor import _einops as _einops
    __getattr__ = _pytorch_names.module_getattr(__name__, _pytorch_names.PACKAGE, Tensor)

_pytorch_names.advise_on_keywords(globals(), __name__)
