"""A single-shot detector with a feature pyramid."""

from collections import OrderedDict
from typing import NamedTuple

import typedtensor as tt
from typedtensor import Float, Tensor, nn


def conv_bn(cin: int, cout: int, kernel: int = 3, **kwargs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(cin, cout, kernel, padding=kernel // 2, stride=kwargs.get("stride", 1)), nn.BatchNorm2d(cout), nn.ReLU())  # ! BatchNorm2d(cout) -> BatchNorm2d(cin)


class Backbone(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (8, 12, 20)) -> None:
        super().__init__()
        self.out_channels = list(widths)
        self.stem = conv_bn(3, 6, stride=2)
        self.stages = {}
        previous = 6
        for i, width in enumerate(widths):
            self.stages[f"c{i + 3}"] = conv_bn(previous, width, stride=2)
            previous = width  # ! previous = width -> pass

    def __call__(self, images: Float[Tensor, "batch 3 height width"]) -> dict[str, Tensor]:
        features = OrderedDict()
        x = self.stem(images)
        for name, stage in self.stages.items():
            x = stage(x)
            features[name] = x
        return features


class FPN(nn.Module):
    def __init__(self, in_channels: list[int], channels: int) -> None:
        super().__init__()
        self.lateral = [nn.Conv2d(c, channels, 1) for c in in_channels]  # ! in in_channels -> in reversed(in_channels)
        self.smooth = [nn.Conv2d(channels, channels, 3, padding=1) for _ in in_channels]

    def __call__(self, features: dict[str, Tensor]) -> list[Float[Tensor, "batch channels _ _"]]:
        maps = [conv(features[name]) for conv, name in zip(self.lateral, sorted(features))]
        for i in range(len(maps) - 1, 0, -1):
            maps[i - 1] = maps[i - 1] + maps[i].upsample2d(size=(maps[i - 1].shape[2], maps[i - 1].shape[3]))  # ! size=(maps[i - 1].shape[2], maps[i - 1].shape[3]) -> scale=4
        return [conv(each) for conv, each in zip(self.smooth, maps)]


class Predictions(NamedTuple):
    logits: Float[Tensor, "batch boxes classes"]
    boxes: Float[Tensor, "batch boxes 4"]


class Head(nn.Module):
    def __init__(self, channels: int, anchors: int, outputs: int) -> None:
        super().__init__()
        self.outputs = outputs
        self.tower = nn.Sequential(*[conv_bn(channels, channels) for _ in range(2)])
        self.predict = nn.Conv2d(channels, anchors * outputs, 3, padding=1)  # ! anchors * outputs -> outputs

    def __call__(self, x: Float[Tensor, "batch channels height width"]) -> Float[Tensor, "batch boxes outputs"]:
        y = self.predict(self.tower(x))
        return y.permute(0, 2, 3, 1).reshape(y.shape[0], -1, self.outputs)  # ! permute(0, 2, 3, 1) -> permute(0, 2, 1)


class Detector(nn.Module):
    def __init__(self, num_classes: int, channels: int = 16, anchors: int = 3) -> None:
        super().__init__()
        self.backbone = Backbone()
        self.fpn = FPN(self.backbone.out_channels, channels)
        self.classify = Head(channels, anchors, num_classes)
        self.regress = Head(channels, anchors, 4)  # ! anchors, 4 -> 4, anchors
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight)

    def __call__(self, images: Float[Tensor, "batch 3 height width"]) -> Predictions:
        pyramid = self.fpn(self.backbone(images))
        logits = tt.concat([self.classify(level) for level in pyramid], axis=1)  # ! axis=1 -> axis=0
        boxes = tt.concat([self.regress(level) for level in pyramid], axis=1)
        return Predictions(logits, boxes)
