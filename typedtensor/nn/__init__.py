"""Layers and losses, with PyTorch's argument order, initialisation, weight layout and parameter names."""

import typing as _typing

from typedtensor import _tensor
from typedtensor._ops.mutable import buffer, parameter
from typedtensor._rules import pytorch_names as _pytorch_names
from typedtensor.nn import init
from typedtensor.nn._activations import (
    ELU,
    GELU,
    GLU,
    SELU,
    Hardsigmoid,
    Hardswish,
    LeakyReLU,
    LogSoftmax,
    Mish,
    PReLU,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from typedtensor.nn._attention import MultiheadAttention, scaled_dot_product_attention
from typedtensor.nn._batch_norm import BatchNorm1d, BatchNorm2d, BatchNorm3d
from typedtensor.nn._cells import GRUCell, LSTMCell
from typedtensor.nn._classification import accuracy, cross_entropy, nll_loss
from typedtensor.nn._containers import Residual, Sequential
from typedtensor.nn._conv import Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d
from typedtensor.nn._ctc import ctc_loss
from typedtensor.nn._deferred import deferred_init
from typedtensor.nn._dropout import Dropout, Dropout1d, Dropout2d, Dropout3d
from typedtensor.nn._embedding import Embedding
from typedtensor.nn._implicit import Implicit, ImplicitAdd, ImplicitMul
from typedtensor.nn._layout import Flatten, Identity, Unflatten
from typedtensor.nn._linear import Linear
from typedtensor.nn._lora import add_lora, lora_state, merge_lora
from typedtensor.nn._losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    smooth_l1_loss,
)
from typedtensor.nn._metric_losses import cosine_embedding_loss, triplet_margin_loss
from typedtensor.nn._module import Module
from typedtensor.nn._norms import GroupNorm, InstanceNorm1d, InstanceNorm2d, InstanceNorm3d, LayerNorm, RMSNorm
from typedtensor.nn._pads import (
    CircularPad1d,
    CircularPad2d,
    ReflectionPad1d,
    ReflectionPad2d,
    ReplicationPad1d,
    ReplicationPad2d,
    ZeroPad1d,
    ZeroPad2d,
)
from typedtensor.nn._pools import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveAvgPool3d,
    AdaptiveMaxPool1d,
    AdaptiveMaxPool2d,
    AdaptiveMaxPool3d,
    AvgPool1d,
    AvgPool2d,
    AvgPool3d,
    GlobalAvgPool2d,
    GlobalMaxPool2d,
    MaxPool1d,
    MaxPool2d,
    MaxPool3d,
)
from typedtensor.nn._recurrent import GRU, LSTM
from typedtensor.nn._resize import PixelShuffle, PixelUnshuffle, Upsample
from typedtensor.nn._rotary import rotary_embedding
from typedtensor.nn._state import LoadReport
from typedtensor.nn._transformer import TransformerDecoderLayer, TransformerEncoderLayer

__all__ = [
    "ELU",
    "GELU",
    "GLU",
    "GRU",
    "LSTM",
    "SELU",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "CircularPad1d",
    "CircularPad2d",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "Dropout",
    "Dropout1d",
    "Dropout2d",
    "Dropout3d",
    "Embedding",
    "Flatten",
    "GRUCell",
    "GlobalAvgPool2d",
    "GlobalMaxPool2d",
    "GroupNorm",
    "Hardsigmoid",
    "Hardswish",
    "Identity",
    "Implicit",
    "ImplicitAdd",
    "ImplicitMul",
    "InstanceNorm1d",
    "InstanceNorm2d",
    "InstanceNorm3d",
    "LSTMCell",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LoadReport",
    "LogSoftmax",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "Mish",
    "Module",
    "MultiheadAttention",
    "PReLU",
    "PixelShuffle",
    "PixelUnshuffle",
    "RMSNorm",
    "ReLU",
    "ReLU6",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "Residual",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
    "TransformerDecoderLayer",
    "TransformerEncoderLayer",
    "Unflatten",
    "Upsample",
    "ZeroPad1d",
    "ZeroPad2d",
    "accuracy",
    "add_lora",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "buffer",
    "cosine_embedding_loss",
    "cross_entropy",
    "ctc_loss",
    "deferred_init",
    "huber_loss",
    "init",
    "kl_div",
    "l1_loss",
    "lora_state",
    "merge_lora",
    "mse_loss",
    "nll_loss",
    "parameter",
    "rotary_embedding",
    "scaled_dot_product_attention",
    "smooth_l1_loss",
    "triplet_margin_loss",
]

if not _typing.TYPE_CHECKING:  # hidden, or a checker would take any name
    __getattr__ = _pytorch_names.module_getattr(__name__, _pytorch_names.NN, _tensor.Tensor)

_pytorch_names.advise_on_keywords(globals(), __name__)
