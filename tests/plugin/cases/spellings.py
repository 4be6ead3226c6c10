"""Roundabout ways to write what the other cases write plainly."""

import typedtensor as tt
from tests.plugin.cases.prelude import B, D, T, V
from typedtensor import Shape, Tensor, nn

x = tt.zeros((8, 4))
criterion = nn.mse_loss
criterion(x, x)
criterion(x, x.T)  # E: [shape] mse_loss:


class Holder:
    def __init__(self) -> None:
        self.criterion = nn.mse_loss

    def loss(self) -> None:
        self.criterion(x, x)
        self.criterion(x, x[0])  # E: [shape] mse_loss:


batch, steps, width = x.shape  # E: [shape] shape: (8, 4) has 2 dims, but 3 names take them
q, k, v = x.chunk(2, 1)  # E: [shape] chunk: there are 2 parts, but 3 names take them
first, *others = x.chunk(4, 1)

nn.Sequential(nn.Linear(4, 8), lambda t: t.reshape(-1, 2), nn.Linear(2, 2))
nn.Sequential(nn.Linear(4, 8), lambda t: t.relu(), nn.Linear(7, 2))  # E: [shape] Sequential layer 2 (Linear)


def flat(logits: Tensor[Shape[B, T, V]]) -> None:
    logits.reshape(-1, logits.shape[2] + 1)  # E: [shape] do not divide into (-1, V+1)
    logits.pad([(0, 0), (0, 0), (0, 1)]).reshape(-1, logits.shape[2] + 1)


def attend(x: Tensor[Shape[B, T, D]], heads: int) -> None:
    b, t, d = x.shape
    x.reshape(b, heads, t, d // heads)  # E: [shape-ambiguous] scrambles
    y = x.reshape(b, t, heads, d // heads).transpose(1, 2)
    y.reshape(b, t, d)  # E: [shape-ambiguous] scrambles
    y.transpose(1, 2).reshape(b, t, d)
    y[:, :heads, :, 0].reshape(b, -1)


device = tt.cuda_if_available()
model = nn.Linear(4, 2)


def before_the_move(x: Tensor[Shape[B, D]]) -> None:
    model(tt.zeros((3, 4), device=device)) + tt.zeros(2, device=device)


model = model.to(device)


class Trainer:
    def __init__(self) -> None:
        self.net = nn.Linear(4, 2)
        self.rows = tt.zeros((3, 4))
        self.left_behind = tt.zeros((3, 4))

    def move(self) -> None:
        self.net = self.net.to(device).astype(tt.float64)
        self.rows = self.rows.to(device)

    def run(self) -> None:
        self.net(self.rows.astype(tt.float64)) + tt.zeros(2, dtype=tt.float64, device=device)
        self.rows + tt.zeros(4, device=device)
        self.left_behind + tt.zeros(4, device=device)  # E: [device] the devices Cpu and Device differ


def powers(k: int) -> int:
    reveal_type(10**-k)  # T: float
    reveal_type(tt.full((2,), 10**-k).dtype)  # T: type[float32]
    return 2**31
