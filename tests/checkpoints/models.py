"""Small models and helpers for the tests of checkpoints."""

import typedtensor as tt
from typedtensor import nn, optim
from typedtensor._dtypes import DTYPES


class Holder(nn.Module):
    def __init__(self, **parts):
        vars(self).update(parts)


def snapshot(*owners):
    """The exact contents of models and optimizers."""
    return [
        {name: (x.dtype, x.shape, x.numpy().tobytes()) for name, x in owner.state_dict().items()} for owner in owners
    ]


def everything(fill):
    """A model and two optimizers that use every part of the format. version1.safetensors was saved from these."""
    weight = nn.parameter(tt.full((2, 2), fill))
    model = Holder(
        weight=weight,
        tied=weight,
        half=nn.parameter(tt.full((3,), fill, dtype=tt.float16)),
        plain=nn.parameter(tt.tensor(fill)),
        empty=nn.buffer(tt.zeros((2, 0))),
        kinds={dtype.__name__: nn.buffer((tt.arange(3) * int(fill)).astype(dtype)) for dtype in DTYPES},
    )
    scaled = optim.Adam(
        [model.weight, model.half],
        lr=0.125 * fill,
        schedule=optim.StepDecay(2, 0.5),
        loss_scale=optim.DynamicScale(64.0, growth_interval=3),
        repair_weights=True,
    )
    return model, [scaled, optim.SGD([model.plain], lr=0.125, momentum=0.5, repair_gradients=True)]


def train_everything(model, optimizers):
    optimizers[0].backward_step(model.weight.square().sum() + model.half.square().sum().astype(tt.float32))
    optimizers[1].backward_step(model.plain.square())
