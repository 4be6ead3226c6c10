"""A DenseNet with no annotations, in torchvision's habits."""

import argparse
from functools import partial

import typedtensor as tt
from typedtensor import nn, optim


def divisible(value, divisor=4):
    rounded = max(divisor, int(value + divisor / 2) // divisor * divisor)
    if rounded < 0.9 * value:
        rounded += divisor
    return rounded


class ConvUnit(nn.Sequential):
    def __init__(self, inputs, outputs, kernel=3, stride=1, groups=1, norm=None):
        norm = norm or partial(nn.BatchNorm2d, eps=1e-3)
        conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, groups=groups, bias=False)  # ! (kernel - 1) // 2 -> 0
        super().__init__(conv, norm(outputs), nn.ReLU6())  # ! norm(outputs) -> norm(inputs)


class Excite(nn.Module):
    def __init__(self, channels, ratio=0.25):
        super().__init__()
        squeezed = divisible(channels * ratio)
        self.fc = nn.Sequential(nn.Linear(channels, squeezed), nn.ReLU(), nn.Linear(squeezed, channels), nn.Sigmoid())

    def __call__(self, x):
        b, c = x.shape[:2]
        return x * self.fc(x.mean((2, 3))).reshape(b, c, 1, 1)  # ! .reshape(b, c, 1, 1) ->


class Inverted(nn.Module):
    def __init__(self, inputs, outputs, stride, expand):
        super().__init__()
        assert stride in [1, 2]
        hidden = int(round(inputs * expand))
        self.is_residual = stride == 1 and inputs == outputs  # ! stride == 1 and ->
        layers = []
        if expand != 1:
            layers.append(ConvUnit(inputs, hidden, kernel=1))
        layers.extend([ConvUnit(hidden, hidden, stride=stride, groups=hidden), Excite(hidden), nn.Conv2d(hidden, outputs, 1)])
        self.conv = nn.Sequential(*layers)

    def __call__(self, x):
        return x + self.conv(x) if self.is_residual else self.conv(x)


class Dense(nn.Module):
    def __init__(self, count, inputs, growth):
        self.layers = {}
        for i in range(count):
            self.layers[f"layer{i + 1}"] = ConvUnit(inputs + i * growth, growth)  # ! i * growth -> growth

    def __call__(self, x):
        features = [x]
        for _name, layer in self.layers.items():
            features.append(layer(tt.concat(features, 1)))
        return tt.concat(features, 1)  # ! features, 1 -> features[1:], 1


class Net(nn.Module):
    SETTINGS = ((1, 8, 1, 1), (2, 8, 2, 2), (2, 12, 2, 2))

    def __init__(self, classes=10, width=1.0, **options):
        self.channels = divisible(8 * width)
        self.stem = ConvUnit(3, self.channels, stride=2)
        for index, (expand, channels, count, stride) in enumerate(self.SETTINGS):
            setattr(self, f"stage{index}", self._stage(expand, divisible(channels * width), count, stride))
        self.dense = Dense(3, self.channels, options.get("growth", 5))
        self.head = nn.Linear(self.channels + 3 * options.get("growth", 5), classes)  # ! 3 * -> 2 *

    def _stage(self, expand, channels, count, stride):
        blocks = []
        for step in [stride] + [1] * (count - 1):
            blocks.append(Inverted(self.channels, channels, step, expand))
            self.channels = channels  # ! self.channels = channels -> pass
        return nn.Sequential(*blocks)

    def __call__(self, x):
        x = self.stem(x)
        for index in range(len(self.SETTINGS)):
            x = getattr(self, f"stage{index}")(x)
        return self.head(self.dense(x).adaptive_avg_pool2d(1).flatten(1))  # ! flatten(1) -> flatten()


def run(model, loader, device, optimizer=None):
    total, correct, seen = 0, 0, 0
    for images, labels in loader:
        images, labels = images.to(device), labels.to(device)  # ! labels.to(device) -> labels
        logits = model(images.trace() if optimizer else images)
        loss = nn.cross_entropy(logits, labels)
        if optimizer is not None:
            optimizer.backward_step(loss)
        total += loss.item() * len(images)
        correct += (logits.argmax(1) == labels).sum().item()  # ! argmax(1) -> argmax(0)
        seen += labels.shape[0]
    return {"loss": total / seen, "accuracy": correct / seen}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--width", type=float, default=1.0)
    args = parser.parse_args()
    device = tt.cuda_if_available()
    model = Net(classes=7, width=args.width, growth=6).to(device)  # ! .to(device) ->
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    images, labels = tt.randn((8, 3, 32, 32)), tt.randint(0, 7, (8,))
    for epoch in range(1, args.epochs + 1):
        run(model, tt.data.batches(images, labels, size=args.batch_size, shuffle=True), device, optimizer)
        scores = run(model, tt.data.batches(images, labels, size=8), device)
        print(f"{epoch}: {scores['loss']:.3f}")


if __name__ == "__main__":
    main()
