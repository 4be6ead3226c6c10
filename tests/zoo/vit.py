"""A vision transformer in float64, distilled from a frozen teacher, with a saliency map."""

from typing import Final, Generic, Literal, TypeVar

import typedtensor as tt
from typedtensor import DT, Bs, Dev, Dim, Div, Mul, Shape, Tensor, nn, optim

B = TypeVar("B", bound=int)
C = TypeVar("C", bound=int)
D = TypeVar("D", bound=int)
H = TypeVar("H", bound=int)
K = TypeVar("K", bound=int)
N = TypeVar("N", bound=int)
P = TypeVar("P", bound=int)
W = TypeVar("W", bound=int)

PATCH: Final = 4
PATCHES: Final = (8 // PATCH) * (20 // PATCH)

Images = Tensor[Shape[B, Literal[3], Literal[8], Literal[20]]]


def patchify(
    images: Tensor[Shape[B, C, H, W]], size: Dim[P]
) -> Tensor[Shape[B, Mul[Div[H, P], Div[W, P]], Mul[C, Mul[P, P]]]]:
    b, c, h, w = images.shape
    grid = images.reshape(b, c, h // size, size, w // size, size)
    return grid.permute(0, 2, 4, 3, 5, 1).reshape(b, -1, size * size * c)


class RootMeanSquare(nn.Module[DT, Dev], Generic[D, DT, Dev]):
    def __init__(self, width: Dim[D]) -> None:
        self.scale = nn.parameter(tt.ones((width,)))

    def __call__(self, x: Tensor[Shape[*Bs, D]]) -> Tensor[Shape[*Bs, D]]:
        *lead, d = x.shape
        rows = x.reshape(-1, d)
        rows = rows / (rows.square().sum(-1, keepdims=True).sqrt() / d**0.5 + 1e-6)
        return rows.reshape(*lead, d) * self.scale


class Attention(nn.Module[DT, Dev], Generic[D, H, DT, Dev]):
    def __init__(self, width: Dim[D], heads: Dim[H]) -> None:
        self.heads = heads
        self.scale = (width // heads) ** -0.5
        self.qkv = nn.Linear(width, width * 3, bias=False)
        self.project = nn.Linear(width, width)

    def __call__(self, x: Tensor[Shape[B, N, D]]) -> Tensor[Shape[B, N, D]]:
        b, n, d = x.shape
        q, k, v = self.qkv(x).reshape(b, n, 3, self.heads, d // self.heads).permute(2, 0, 3, 1, 4)
        weights = (tt.einsum("bhid,bhjd->bhij", q, k) * self.scale).softmax(axis=-1)
        x = tt.einsum("bhij,bhjd->bihd", weights, v)
        return self.project(x.reshape(b, n, -1))


class Layer(nn.Module[DT, Dev], Generic[D, H, DT, Dev]):
    def __init__(self, width: Dim[D], heads: Dim[H], ratio: float = 2.5) -> None:
        hidden = int(width * ratio)
        self.attention = nn.Residual(nn.Sequential(RootMeanSquare(width), Attention(width, heads)))
        self.norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, hidden)
        self.contract = nn.Linear(hidden, width)

    def __call__(self, x: Tensor[Shape[B, N, D]]) -> Tensor[Shape[B, N, D]]:
        x = self.attention(x)
        return x + self.contract(self.expand(self.norm(x)).gelu())


class ViT(nn.Module[DT, Dev], Generic[K, D, H, DT, Dev]):
    def __init__(self, classes: Dim[K], width: Dim[D], heads: Dim[H], pool: str = "token") -> None:
        self.pool = pool
        self.embed = nn.Linear(3 * PATCH * PATCH, width)
        self.class_token = nn.parameter(tt.zeros((1, 1, width)))
        self.positions = nn.parameter(0.02 * tt.randn((1, PATCHES + 1, width)))
        self.layers = nn.Sequential(*(Layer(width, heads) for _ in range(2)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, classes))

    def __call__(self, images: Images[B]) -> Tensor[Shape[B, K]]:
        x = self.embed(patchify(images, PATCH))
        b, _, d = x.shape
        x = tt.concat([self.class_token.broadcast_to((b, 1, d)), x], axis=1) + self.positions
        x = self.layers(x)
        if self.pool == "mean":
            x = x[:, 1:]
            x = x.mean(1)
        else:
            x = x[:, 0]
        return self.head(x)


class Teacher(nn.Module[DT, Dev], Generic[K, DT, Dev]):
    def __init__(self, classes: Dim[K]) -> None:
        self.embed = nn.Conv2d(3, 18, kernel_size=PATCH, stride=PATCH)
        self.encoder = nn.TransformerEncoderLayer(18, nhead=3, dim_feedforward=32)
        self.query = nn.parameter(tt.randn((1, 18)))
        self.pool = nn.MultiheadAttention(18, 2)
        self.head = nn.Linear(18, classes)

    def __call__(self, images: Images[B]) -> Tensor[Shape[B, K]]:
        x = self.encoder(self.embed(images).flatten(2).transpose(1, 2))
        pooled, _ = self.pool(self.query.broadcast_to((x.shape[0], 1, 18)), x, x)
        return self.head(pooled.squeeze(1))


def train(steps: int) -> list[float]:
    device = tt.cuda_if_available()
    student = ViT(classes=7, width=12, heads=2).to(device).astype(tt.float64)
    teacher = Teacher(7).to(device).freeze()
    optimizer = optim.AdamW(student.parameters(), lr=3e-3)
    images = tt.randn((5, 3, 8, 20), device=device)
    wanted = teacher(images).softmax(-1).astype(tt.float64)
    images = images.astype(tt.float64)
    losses = []
    for _ in range(steps):
        penalty = tt.stack([(p * p).sum() for p in student.parameters()]).sum()
        loss = nn.kl_div(student(images.trace()).log_softmax(-1), wanted) + 1e-4 * penalty
        optimizer.backward_step(loss)
        losses.append(loss.item())

    with student.eval():
        saliency = student(images.trace()).max().backward()[images].abs().max(axis=1)
    assert saliency.shape == (5, 8, 20)
    return losses
