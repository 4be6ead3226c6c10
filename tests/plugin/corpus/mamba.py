"""A selective state-space language model, written with einops."""

import math
from dataclasses import dataclass

import typedtensor as tt
from einops import einsum, rearrange, repeat
from typedtensor import Float, Int, Tensor, nn, optim


@dataclass
class ModelArgs:
    d_model: int
    n_layer: int
    vocab_size: int
    d_state: int = 5
    expand: int = 2
    d_conv: int = 4

    def __post_init__(self) -> None:
        self.d_inner = int(self.expand * self.d_model)
        self.dt_rank = math.ceil(self.d_model / 6)
        if self.vocab_size % 8 != 0:
            self.vocab_size += 8 - self.vocab_size % 8


class Mixer(nn.Module):
    def __init__(self, args: ModelArgs) -> None:
        super().__init__()
        self.args = args
        self.in_proj = nn.Linear(args.d_model, args.d_inner * 2, bias=False)
        self.conv = nn.Conv1d(args.d_inner, args.d_inner, args.d_conv, groups=args.d_inner, padding=args.d_conv - 1)
        self.x_proj = nn.Linear(args.d_inner, args.dt_rank + args.d_state * 2, bias=False)  # ! args.d_state * 2 -> args.d_state
        self.dt_proj = nn.Linear(args.dt_rank, args.d_inner)
        steps = repeat(tt.arange(1, args.d_state + 1, dtype=tt.float32), "n -> d n", d=args.d_inner)  # ! d=args.d_inner -> d=args.d_model
        self.A_log = nn.parameter(steps.log())
        self.D = nn.parameter(tt.ones((args.d_inner,)))
        self.out_proj = nn.Linear(args.d_inner, args.d_model, bias=False)

    def __call__(self, x: Float[Tensor, "b l d_model"]) -> Float[Tensor, "b l d_model"]:
        _, length, _ = x.shape
        x, gate = self.in_proj(x).split([self.args.d_inner, self.args.d_inner], axis=-1)  # ! , axis=-1 ->
        x = rearrange(x, "b l d -> b d l")
        x = self.conv(x)[:, :, :length]  # ! [:, :, :length] ->
        x = rearrange(x, "b d l -> b l d").silu()
        return self.out_proj(self.scan(x) * gate.silu())

    def scan(self, u: Float[Tensor, "b l d_inner"]) -> Float[Tensor, "b l d_inner"]:
        b, length, d = u.shape
        n = self.A_log.shape[1]
        delta, B, C = self.x_proj(u).split([self.args.dt_rank, n, n], axis=-1)
        delta = self.dt_proj(delta).softplus()
        decay = einsum(delta, -self.A_log.exp(), "b l d, d n -> b l d n").exp()  # ! b l d, d n -> b l d, n d
        inputs = einsum(delta, B, u, "b l d, b l n, b l d -> b l d n")
        state = tt.zeros((b, d, n), device=u.device)  # ! , device=u.device ->
        ys = []
        for i in range(length):
            state = decay[:, i] * state + inputs[:, i]
            ys.append(einsum(state, C[:, i], "b d n, b n -> b d"))  # ! C[:, i] -> C
        return tt.stack(ys, axis=1) + u * self.D  # ! axis=1 -> axis=0


class Mamba(nn.Module):
    def __init__(self, args: ModelArgs) -> None:
        super().__init__()
        self.embedding = nn.Embedding(args.vocab_size, args.d_model)
        self.layers = [nn.Residual(nn.Sequential(nn.RMSNorm(args.d_model), Mixer(args))) for _ in range(args.n_layer)]  # ! RMSNorm(args.d_model) -> RMSNorm(args.d_inner)
        self.lm_head = nn.Linear(args.d_model, args.vocab_size, bias=False)
        self.lm_head.weight = self.embedding.weight

    def __call__(self, ids: Int[Tensor, "b l"]) -> Float[Tensor, "b l vocab_size"]:
        x = self.embedding(ids)
        for layer in self.layers:
            x = layer(x)
        return self.lm_head(x)

    def generate(self, ids: Int[Tensor, "b l"], count: int) -> Int[Tensor, "b _"]:
        for _ in range(count):
            logits = self(ids)[:, -1]
            ids = tt.concat([ids, logits.argmax(-1, keepdims=True)], axis=1)  # ! , keepdims=True ->
        return ids


TEXT = "the quick brown fox jumps over the lazy dog. " * 4
chars = sorted(set(TEXT))
stoi = {ch: i for i, ch in enumerate(chars)}
data = tt.tensor([stoi[ch] for ch in TEXT])
device = tt.cuda_if_available()


def get_batch(batch_size: int = 3, block: int = 9) -> tuple[Int[Tensor, "batch_size block"], Int[Tensor, "batch_size block"]]:
    starts = tt.randint(0, len(data) - block - 1, (batch_size,)).tolist()
    x = tt.stack([data[i : i + block] for i in starts])
    y = tt.stack([data[i + 1 : i + block + 1] for i in starts])  # ! i + block + 1 -> i + block
    return x.to(device), y.to(device)


if __name__ == "__main__":
    model = Mamba(ModelArgs(d_model=12, n_layer=2, vocab_size=len(chars))).to(device)
    optimizer = optim.AdamW(model.parameters())
    for _ in range(2):
        x, y = get_batch()
        optimizer.backward_step(nn.cross_entropy(model(x.trace()), y))  # ! model(x.trace()) -> model(x.trace()).transpose(1, 2)
    print(model.generate(tt.zeros((1, 1), dtype=tt.int64, device=device), 4).tolist())  # ! dtype=tt.int64, ->
