"""A small language model with a dense mixture of experts."""

from types import SimpleNamespace

import typedtensor as tt
from typedtensor import Float, Int, Tensor, nn, optim


class Attention(nn.Module):
    def __init__(self, args):
        self.heads, self.size = args.heads, args.width // args.heads
        self.qkv = nn.Linear(args.width, 3 * args.width)  # ! 3 * -> 2 *
        self.out = nn.Linear(args.width, args.width)

    def __call__(self, x: Float[Tensor, "b t width"]) -> Float[Tensor, "b t width"]:
        b, t, width = x.shape
        q, k, v = (part.reshape(b, t, self.heads, self.size).transpose(1, 2) for part in self.qkv(x).chunk(3, -1))
        scores = q @ k.transpose(-2, -1) * self.size**-0.5  # ! k.transpose(-2, -1) -> k
        allowed = tt.ones((t, t)).tril() > 0  # ! > 0 ->
        weights = tt.where(allowed, scores, float("-inf")).softmax(-1)
        return self.out((weights @ v).transpose(1, 2).reshape(b, t, width))  # ! b, t, width -> b, t, self.size


class Experts(nn.Module):
    def __init__(self, args):
        self.router = nn.Linear(args.width, args.experts)
        self.up = nn.parameter(tt.randn((args.experts, args.width, args.hidden)) * 0.02)
        self.down = nn.parameter(tt.randn((args.experts, args.hidden, args.width)) * 0.02)  # ! args.hidden, args.width -> args.width, args.hidden

    def __call__(self, x: Float[Tensor, "b t width"]) -> Float[Tensor, "b t width"]:
        gates = self.router(x).softmax(-1)
        hidden = tt.einsum("btd,edh->bteh", x, self.up).relu()
        outputs = tt.einsum("bteh,ehd->bted", hidden, self.down)
        return (gates.unsqueeze(-1) * outputs).sum(2)  # ! .unsqueeze(-1) ->


class Model(nn.Module):
    def __init__(self, args):
        self.tokens, self.places = nn.Embedding(args.vocabulary, args.width), nn.Embedding(args.context, args.width)
        self.layers = [kind(args) for _ in range(args.depth) for kind in (Attention, Experts)]
        self.norms = [nn.LayerNorm(args.width) for _ in self.layers]  # ! args.width -> args.hidden

    def __call__(self, ids: Int[Tensor, "b t"]) -> Float[Tensor, "b t vocabulary"]:
        x = self.tokens(ids) + self.places.weight[: ids.shape[1]]  # ! shape[1] -> shape[0]
        for norm, layer in zip(self.norms, self.layers):
            x = x + layer(norm(x))
        return x @ self.tokens.weight.T


def main():
    args = SimpleNamespace(vocabulary=31, context=10, width=12, hidden=18, heads=2, experts=4, depth=2)
    model = Model(args)
    optimizer = optim.AdamW(model.parameters())
    text = tt.randint(0, args.vocabulary, (3, 9))
    logits = model(text[:, :-1].trace())
    loss = nn.cross_entropy(logits.reshape(-1, args.vocabulary), text[:, 1:].reshape(-1))  # ! text[:, 1:] -> text
    optimizer.backward_step(loss)


if __name__ == "__main__":
    main()
