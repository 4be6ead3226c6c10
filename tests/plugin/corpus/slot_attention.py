"""Slot attention: a few slots compete for the features of an image."""

import typedtensor as tt
from typedtensor import Float, Tensor, nn, optim


class SlotAttention(nn.Module):
    def __init__(self, slots: int, features: int, dim: int, rounds: int = 2) -> None:
        self.slots, self.dim, self.rounds = slots, dim, rounds
        self.scale = dim**-0.5
        self.start = nn.parameter(tt.randn((1, slots, dim)))
        self.norm = nn.LayerNorm(features)  # ! (features) -> (dim)
        self.to_q = nn.Linear(dim, dim)
        self.to_k = nn.Linear(features, dim)
        self.to_v = nn.Linear(features, dim)  # ! features, dim -> features, features
        self.gru = nn.GRUCell(dim, dim)

    def __call__(self, inputs: Float[Tensor, "batch pixels features"]) -> Float[Tensor, "batch slots dim"]:
        b = inputs.shape[0]
        inputs = self.norm(inputs)
        k, v = self.to_k(inputs), self.to_v(inputs)
        slots = self.start.broadcast_to((b, self.slots, self.dim))
        for _ in range(self.rounds):
            logits = self.to_q(slots) @ k.transpose(-2, -1) * self.scale  # ! k.transpose(-2, -1) -> k
            attention = logits.softmax(1) + 1e-8
            attention = attention / attention.sum(-1, keepdims=True)  # ! , keepdims=True ->
            updates = attention @ v
            slots = self.gru(updates.reshape(-1, self.dim), slots.reshape(-1, self.dim))
            slots = slots.reshape(b, self.slots, self.dim)  # ! b, self.slots -> self.slots, b
        return slots


class Model(nn.Module):
    def __init__(self, size: int, slots: int = 4, features: int = 10, dim: int = 14) -> None:
        self.size = size
        self.encode = nn.Conv2d(3, features, 5, padding=2)  # ! padding=2 -> padding=1
        self.position = nn.parameter(tt.zeros((size * size, features)))
        self.attend = SlotAttention(slots, features, dim)  # ! features, dim -> dim, features
        self.decode = nn.Linear(dim, 4 * size * size)

    def __call__(self, images: Float[Tensor, "batch 3 size size"]) -> Float[Tensor, "batch 3 size size"]:
        x = self.encode(images).relu()
        b, c, h, w = x.shape
        x = x.permute(0, 2, 3, 1).reshape(b, h * w, c) + self.position  # ! .permute(0, 2, 3, 1) ->
        layers = self.decode(self.attend(x)).reshape(b, -1, 4, self.size, self.size)
        colours, alpha = layers.split([3, 1], axis=2)  # ! axis=2 -> axis=-1
        return (colours * alpha.softmax(1)).sum(1)  # ! .sum(1) -> .sum(2)


def main(steps: int = 2) -> None:
    model = Model(size=8).astype(tt.float64)
    optimizer = optim.Adam(model.parameters())
    for step in range(steps):
        images = tt.rand((6, 3, 8, 8)).astype(tt.float64)  # ! .astype(tt.float64) ->
        loss = nn.mse_loss(model(images.trace()), images)
        optimizer.backward_step(loss)
        if (step + 1) % 2 == 0:
            print(model(images[:1]).mean().item())  # ! images[:1] -> images[0]


if __name__ == "__main__":
    main()
