from typing import Generic, Literal, assert_type, reveal_type

import typedtensor as tt
from tests.plugin.cases.prelude import B, D
from typedtensor import DT, Dev, Dim, Shape, Tensor, nn, optim

x = tt.zeros((2, 3))
w = nn.parameter(tt.zeros((3, 3)))
layer = nn.Linear(3, 3)
optimizer = optim.SGD(layer.parameters(), lr=0.1)

reveal_type(w.T * 2)  # T: Tensor[tuple[3, 3], float32, Cpu, Weight]
reveal_type(x @ w)  # T: Tensor[tuple[2, 3], float32, Cpu, NoTape]
reveal_type(x + layer(x.trace()))  # T: Tensor[tuple[2, 3], float32, Cpu, Traced]
reveal_type(w.on_tape_of(x))  # T: Tensor[tuple[3, 3], float32, Cpu, NoTape]
reveal_type(x.on_tape_of(w))  # T: Tensor[tuple[2, 3], float32, Cpu, Weight]
grads = (x.trace() @ w).sum().backward()
reveal_type(grads[w])  # T: Tensor[tuple[3, 3], float32, Cpu, NoTape]
(w * w).sum().backward()

layer(x).sum().backward()  # E: [tape] backward: this tensor is not traced
layer(x.trace()).backward()  # E: [tape] backward: the loss must be a scalar, not (2, 3)
optimizer.backward_step(layer(x).sum())  # E: [tape] backward_step: this tensor is not traced
layer(x).relu() + x.trace()  # E: [tape] +: a result that a parameter gave for an untraced input meets a tape
nn.mse_loss(x.trace(), x @ w)  # E: [tape] mse_loss: a result that a parameter gave
joined = layer(x).on_tape_of(x.trace())  # E: [tape] on_tape_of: a result that a parameter gave
x.trace() * grads[x]  # E: [tape] *: a gradient meets a tape
layer(x).detach() + x.trace()
layer(x).trace() + x.trace()
x.trace().select(layer(x).argmax(1))
nn.ReLU()(x) + x.trace()

total = tt.zeros(())
for _ in range(3):
    total = total + layer(x.trace()).sum()
total.backward()


class Shift(nn.Module[DT, Dev], Generic[D, DT, Dev]):
    def __init__(self, width: Dim[D]) -> None:
        self.table = nn.Linear(width, width)
        self.code = nn.buffer(tt.ones(width))

    def __call__(self, x: Tensor[Shape[B, D]]) -> Tensor[Shape[B, D]]:
        x + self.table(self.code)  # E: [tape] a result that a parameter gave for an untraced input meets a tape
        return x + self.table(self.code.on_tape_of(x))

    def sample(self, x: Tensor[Shape[B, D]]) -> Tensor[Shape[B, D]]:
        return x + self.table(self.code)


def starts(x: Tensor[Shape[B]]) -> Tensor[Shape[B]]:
    return x.trace()  # E: [tape] return: the result is Traced, but an omitted tape is the caller's


def says_so(x: Tensor[Shape[B], DT, Dev]) -> Tensor[Shape[()], DT, Dev, tt.Traced]:
    return x.trace().sum()


def cuts(x: Tensor[Shape[B]]) -> Tensor[Shape[B]]:
    return (x.trace() * 2).detach()


def needs(loss: Tensor[Shape[()], DT, Dev, tt.Traced]) -> None:
    loss.backward()


needs(says_so(x[0]))
needs(x.sum())  # E: [tape] needs: expected the tape Traced, got NoTape


def rebound(given: Tensor[Shape[B, D]], vague: Tensor) -> None:
    y = layer(x)
    y = y.detach()
    y + x.trace()
    z = tt.zeros((2, 3))
    z = layer(z)
    z + x.trace()  # E: [tape] a result that a parameter gave
    given = given.detach()
    given.sum().backward()  # E: [tape] backward: this tensor is not traced
    vague = vague.expect_shape(2, 3)
    vague @ vague  # E: [shape] the inner dims 3 and 2 differ


def annotated() -> None:
    loss: Tensor[Shape[()]] = layer(x).sum()
    loss.backward()  # E: [tape] backward: this tensor is not traced


optimizer.backward(x.sum())  # E: [tape] backward: this tensor is not traced
sum(layer(row.trace()).sum() for row in x).backward()


class Stored(nn.Module):
    def __init__(self) -> None:
        self.scaled = nn.parameter(tt.randn(3)) * 0.02  # E: [tape] Stored.scaled: an expression of parameters is not a parameter
        self.fine = nn.parameter(tt.randn(3) * 0.02)


nn.parameter(tt.arange(3))  # E: [dtype] parameter: needs a float tensor, not int64
sequence = tt.zeros((8, 5, 4))
nn.TransformerDecoderLayer(4, 2)(sequence.trace(), nn.TransformerEncoderLayer(4, 2)(sequence))  # E: [tape] a result that a parameter gave
assert_type(layer(x), Tensor[Shape[Literal[2], Literal[3]], tt.float32, tt.Cpu, tt.NoTape])
nn.Linear(3, 3).to(tt.Cpu())(x) + x.trace()  # E: [tape] a result that a parameter gave
nn.PReLU()(x) + x.trace()  # E: [tape] a result that a parameter gave
x * nn.parameter(tt.ones(3)) + x.trace()  # E: [tape] a result that a parameter gave
layer(x).on_tape_of(w).sum()  # E: [tape] on_tape_of: a result that a parameter gave
layer(x) < x.trace()  # E: [tape] a result that a parameter gave

point = tt.zeros((2, 3)).trace()
reveal_type(tt.grad(layer(point).sum(), point))  # T: Tensor[tuple[2, 3], float32, Cpu, Traced]
reveal_type(tt.grad(layer(point).sum(), layer.weight))  # T: Tensor[tuple[3, 3], float32, Cpu, Traced]
tt.grad(layer(point).sum(), point).square().sum().backward()
tt.grad(layer(point).sum(), point) @ point  # E: [shape] the inner dims 3 and 2 differ
tt.grad(layer(point), point)  # E: [tape] the loss must be a scalar, not (2, 3)
tt.recompute(layer)(tt.zeros((2, 4)))  # E: [shape]
