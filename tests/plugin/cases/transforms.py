# mypy: allow-untyped-defs, allow-untyped-calls, warn-return-any=False
"""grad, vmap, jacobian, hessian and jvp."""

from typing import reveal_type

import typedtensor as tt
from typedtensor import Float, Tensor, nn, optim

net = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 2))
x = tt.randn((5, 3))

reveal_type(tt.grad(net(x.trace()).sum(), x))  # T: Tensor[tuple[5, 3], float32, Cpu, Traced]
tt.grad(x.square().sum(), x)  # E: [tape] grad: this tensor is not traced
tt.grad(net(tt.ones(3)).sum(), net.parameters())  # E: [tape] grad: this tensor is not traced
tt.grad(net(x.trace()), x)  # E: [tape] must be a scalar
tt.grad(net(x.trace()).sum(), dict(net.named_parameters()))["0.weight"].sum().backward()


def slope(f, at):
    return tt.grad(f(at).sum(), at)  # E: [tape] grad: this tensor is not traced


slope(net, tt.ones((4, 3)))


def penalty(critic, at):
    at = at.trace()
    (found,) = tt.grad(critic(at).sum(), [at])
    return found


reveal_type(penalty(net, x).shape)  # T: tuple[Dim[5], Dim[3]]

reveal_type(tt.vmap(net)(x).shape)  # T: tuple[Dim[5], Dim[2]]
reveal_type(tt.vmap(lambda a, b: a @ b, in_axes=(1, None), out_axes=-1)(x, tt.ones((5, 4))).shape)  # T: tuple[Dim[4], Dim[3]]
reveal_type(tt.vmap(lambda row: {"sum": row.sum()})(x)["sum"].shape)  # T: tuple[Dim[5]]
tt.vmap(lambda a, b: a + b)(x, tt.ones((4, 3)))  # E: [shape] vmap: the mapped axes differ: 5 in (5, 3) and 4 in (4, 3)
tt.vmap(net, in_axes=1)(x)  # E: [shape] expected shape (..., 3), got (5,)
tt.vmap(net, in_axes=2)(tt.ones((5, 3)))  # E: [shape] axis 2 is out of range

reveal_type(tt.jacobian(net)(x[0]).shape)  # T: tuple[Dim[2], Dim[3]]
reveal_type(tt.vmap(tt.hessian(lambda row: net(row).sum()))(x).shape)  # T: tuple[Dim[5], Dim[3], Dim[3]]
tt.jacobian(net)(x[0]).square().sum().backward()
tt.jacobian(lambda row: row.detach())(x[0])  # E: [tape] the result is not traced

reveal_type(tt.jvp(net, (x,), (x,))[1].shape)  # T: tuple[Dim[5], Dim[2]]
tt.jvp(net, (x,), (x[0],))  # E: [shape] the tangent (3,) must have the shape of its input, (5, 3)


def row_loss(row: Float[Tensor, "3"], target: Float[Tensor, "2"]) -> Float[Tensor, ""]:
    return nn.mse_loss(net(row.trace()), target)


def losses(rows: Float[Tensor, "batch 3"], targets: Float[Tensor, "batch 2"]) -> Float[Tensor, "batch"]:
    return tt.vmap(row_loss)(rows, targets)


optim.Adam(net.parameters()).backward_step(losses(x, tt.ones((5, 2))).mean())

# Weights that are traced start a tape, with no traced input.
weights = dict(net.named_parameters())
steps = tt.grad(net(x.trace()).sum(), weights)
adapted = net.with_parameters({name: weights[name] - step for name, step in steps.items()})
adapted(x).sum().backward()
reveal_type(tt.recompute(net)(x).shape)  # T: tuple[Dim[5], Dim[2]]
