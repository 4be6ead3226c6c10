"""Contrastive training of an image tower and a text tower."""

import math

import typedtensor as tt
from typedtensor import Float, Int, Tensor, nn, optim

SETTINGS = {"vocabulary": 50, "text_width": 14, "filters": 6, "kernels": [2, 3, 4], "shared": 9}


def normalised(x: Float[Tensor, "batch width"]) -> Float[Tensor, "batch width"]:
    return x / (x * x).sum(-1, keepdims=True).sqrt()  # ! , keepdims=True ->


class Text(nn.Module):
    def __init__(self, vocabulary, text_width, filters, kernels, shared):
        self.embed = nn.Embedding(vocabulary, text_width)
        self.convs = [nn.Conv1d(text_width, filters, k) for k in kernels]
        self.out = nn.Linear(filters * len(kernels), shared)  # ! filters * len(kernels) -> filters

    def __call__(self, tokens: Int[Tensor, "batch length"]) -> Float[Tensor, "batch shared"]:
        x = self.embed(tokens).transpose(1, 2)  # ! .transpose(1, 2) ->
        pooled = [conv(x).relu().max(2) for conv in self.convs]  # ! max(2) -> max(1)
        return self.out(tt.concat(pooled, 1))  # ! pooled, 1 -> pooled, 0


class Towers(nn.Module):
    def __init__(self, settings):
        self.text = Text(**settings)
        self.image = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2),  # ! , padding=1 ->
            nn.Flatten(), nn.Linear(8 * 8 * 8, settings["shared"]),  # ! "shared" -> "text_width"
        )
        self.scale = nn.parameter(tt.tensor(math.log(10)))

    def __call__(self, images: Float[Tensor, "batch 3 16 16"], tokens: Int[Tensor, "batch length"]) -> Float[Tensor, "batch batch"]:
        return normalised(self.image(images)) @ normalised(self.text(tokens)).T * self.scale.exp()  # ! .T ->


def main():
    device = tt.cuda_if_available()
    model = Towers(SETTINGS).to(device)
    optimizer = optim.Adam(model.parameters())
    images, tokens = tt.randn((4, 3, 16, 16), device=device), tt.randint(0, 50, (4, 11), device=device)
    logits = model(images.trace(), tokens.trace())  # ! tokens.trace() -> tokens
    targets = tt.arange(len(images), device=device)  # ! , device=device ->
    optimizer.backward_step((nn.cross_entropy(logits, targets) + nn.cross_entropy(logits.T, targets)) / 2)


if __name__ == "__main__":
    main()
