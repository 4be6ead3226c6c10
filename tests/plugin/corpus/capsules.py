"""A capsule network with routing by agreement, and no annotations but the shapes."""

import typedtensor as tt
from typedtensor import Float, Int, Tensor, nn, optim


def squash(s, axis=-1):
    squared = s.square().sum(axis, keepdims=True)  # ! , keepdims=True ->
    return squared / (1 + squared) * s / (squared + 1e-8).sqrt()


class PrimaryCaps(nn.Module):
    def __init__(self, in_channels=16, maps=4, dim=8):
        super().__init__()
        self.dim = dim
        self.convs = [nn.Conv2d(in_channels, maps, kernel_size=9, stride=2) for _ in range(dim)]  # ! stride=2 -> stride=1

    def __call__(self, x: Float[Tensor, "batch in_channels height width"]) -> Float[Tensor, "batch capsules dim"]:
        outputs = [conv(x).reshape(x.shape[0], -1, 1) for conv in self.convs]
        return squash(tt.concat(outputs, axis=-1))  # ! axis=-1 -> axis=1


class DigitCaps(nn.Module):
    def __init__(self, classes=10, routes=4 * 6 * 6, in_dim=8, out_dim=12, iterations=3):
        super().__init__()
        self.iterations = iterations
        self.W = nn.parameter(0.1 * tt.randn((routes, classes, out_dim, in_dim)))  # ! out_dim, in_dim -> in_dim, out_dim

    def __call__(self, u: Float[Tensor, "batch routes in_dim"]) -> Float[Tensor, "batch classes out_dim"]:
        votes = (self.W @ u[:, :, None, :, None]).squeeze(-1)
        logits = tt.zeros(votes.shape[:3], device=u.device)  # ! [:3] -> [:2]
        for i in range(self.iterations):
            coupling = logits.softmax(2).unsqueeze(-1)
            v = squash((coupling * votes).sum(1))
            if i < self.iterations - 1:
                logits = logits + (votes * v.unsqueeze(1)).sum(-1)  # ! v.unsqueeze(1) -> v
        return v


class CapsNet(nn.Module):
    def __init__(self, classes=10, out_dim=12):
        super().__init__()
        self.classes = classes
        self.conv = nn.Conv2d(1, 16, 9)
        self.primary = PrimaryCaps()
        self.digits = DigitCaps(classes, out_dim=out_dim)
        sizes = [classes * out_dim, 32, 48, 28 * 28]  # ! classes * out_dim -> out_dim
        layers = []
        for a, b in zip(sizes[:-1], sizes[1:]):
            layers.extend([nn.Linear(a, b), nn.ReLU()])
        layers[-1] = nn.Sigmoid()
        self.decoder = nn.Sequential(*layers)

    def __call__(self, images: Float[Tensor, "batch 1 28 28"], labels: Int[Tensor, "batch"] | None = None) -> tuple[Float[Tensor, "batch classes"], Float[Tensor, "batch 784"]]:
        capsules = self.digits(self.primary(self.conv(images).relu()))
        lengths = capsules.norm(-1)
        if labels is None:
            labels = lengths.argmax(1)  # ! argmax(1) -> max(1)
        masked = capsules * labels.one_hot(self.classes)[:, :, None]
        return lengths, self.decoder(masked.flatten(1))


class MarginLoss:
    def __init__(self, weight=0.0005):
        self.weight = weight

    def __call__(self, images, labels, lengths, reconstruction):
        present = labels.one_hot(lengths.shape[1])
        margin = present * (0.9 - lengths).relu() ** 2 + 0.5 * (1 - present) * (lengths - 0.1).relu() ** 2
        return margin.sum(1).mean() + self.weight * nn.mse_loss(reconstruction, images.flatten(1), reduction="sum")  # ! images.flatten(1) -> images


class AverageMeter:
    def __init__(self):
        self.sum, self.count = 0.0, 0

    def update(self, value, n=1):
        self.sum += value * n
        self.count += n


def run_epoch(model, loader, criterion, optimizer=None):
    meter = AverageMeter()
    for batch in loader:
        images, labels = batch
        if optimizer is not None:
            lengths, reconstruction = model(images.trace(), labels)
            optimizer.backward_step(criterion(images, labels, lengths, reconstruction))  # ! lengths, reconstruction -> reconstruction, lengths
        else:
            lengths, _ = model(images)
        correct = (lengths.argmax(1) == labels).astype(tt.float32)  # ! .astype(tt.float32) ->
        meter.update(correct.mean().item(), len(images))
    return meter.sum / meter.count


def main():
    tt.manual_seed(0)
    images = tt.randint(0, 256, (6, 1, 28, 28), dtype=tt.uint8).astype(tt.float32) / 255  # ! (6, 1, 28, 28) -> (6, 28, 28)
    loader = tt.data.batches(images, tt.randint(0, 10, (6,)), size=3)
    model = CapsNet()
    optimizer = optim.Adam(model.parameters())
    try:
        for epoch in range(1, 3):
            print(epoch, run_epoch(model, loader, MarginLoss(), optimizer), run_epoch(model, loader, MarginLoss()))
    except KeyboardInterrupt:
        print("stopped")


if __name__ == "__main__":
    main()
