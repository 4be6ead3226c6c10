"""ResNet, with its wide and ResNeXt forms, from timm's files or transformers'. The layers have timm's names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from typedtensor import Float, Tensor, nn
from typedtensor.models import Pretrained, Settings

# timm's config.json gives only a name. Here are its depths, its groups, and the channels in a group of the first stage.
TIMM = {
    "resnet18": ((2, 2, 2, 2), 1, 64),
    "resnet26": ((2, 2, 2, 2), 1, 64),
    "resnet34": ((3, 4, 6, 3), 1, 64),
    "resnet50": ((3, 4, 6, 3), 1, 64),
    "resnet101": ((3, 4, 23, 3), 1, 64),
    "resnet152": ((3, 8, 36, 3), 1, 64),
    "wide_resnet50_2": ((3, 4, 6, 3), 1, 128),
    "wide_resnet101_2": ((3, 4, 23, 3), 1, 128),
    "resnext50_32x4d": ((3, 4, 6, 3), 32, 4),
    "resnext101_32x8d": ((3, 4, 23, 3), 32, 8),
}


@dataclass(frozen=True, kw_only=True)
class ResNetConfig:
    """The defaults are ResNet-18's. `image_mean` and `image_std` are for pixels from 0 to 1."""

    layer_type: Literal["basic", "bottleneck"] = "basic"
    depths: Sequence[int] = (2, 2, 2, 2)
    hidden_sizes: Sequence[int] = (64, 128, 256, 512)
    embedding_size: int = 64
    num_channels: int = 3
    groups: int = 1
    width_per_group: int = 64
    downsample_in_first_stage: bool = False
    downsample_in_bottleneck: bool = False
    num_labels: int = 1000
    labels: Sequence[str] = ()
    image_mean: Sequence[float] = (0.485, 0.456, 0.406)
    image_std: Sequence[float] = (0.229, 0.224, 0.225)

    def __post_init__(self) -> None:
        if not len(self.depths) == len(self.hidden_sizes) == 4:
            raise ValueError(f"there must be four stages, not depths={self.depths}, hidden_sizes={self.hidden_sizes}")


def shortcut(inputs: int, outputs: int, stride: int) -> nn.Module:
    if inputs == outputs and stride == 1:
        return nn.Identity()
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))


class Basic(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = shortcut(inputs, outputs, stride)

    def __call__(self, x: Float[Tensor, "batch inputs height width"]) -> Float[Tensor, "batch outputs _ _"]:
        y = self.bn1(self.conv1(x)).relu()
        return (self.bn2(self.conv2(y)) + self.downsample(x)).relu()


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, config: ResNetConfig) -> None:
        inner = outputs // 4 * config.width_per_group // 64 * config.groups
        first, second = (stride, 1) if config.downsample_in_bottleneck else (1, stride)
        self.conv1 = nn.Conv2d(inputs, inner, 1, first, bias=False)
        self.bn1 = nn.BatchNorm2d(inner)
        self.conv2 = nn.Conv2d(inner, inner, 3, second, padding=1, groups=config.groups, bias=False)
        self.bn2 = nn.BatchNorm2d(inner)
        self.conv3 = nn.Conv2d(inner, outputs, 1, bias=False)
        self.bn3 = nn.BatchNorm2d(outputs)
        self.downsample = shortcut(inputs, outputs, stride)

    def __call__(self, x: Float[Tensor, "batch inputs height width"]) -> Float[Tensor, "batch outputs _ _"]:
        y = self.bn1(self.conv1(x)).relu()
        y = self.bn2(self.conv2(y)).relu()
        return (self.bn3(self.conv3(y)) + self.downsample(x)).relu()


def stage(config: ResNetConfig, number: int) -> nn.Sequential:
    inputs, outputs = (config.embedding_size, *config.hidden_sizes)[number : number + 2]
    stride = 2 if number or config.downsample_in_first_stage else 1
    sizes = [(inputs, outputs, stride), *[(outputs, outputs, 1)] * (config.depths[number] - 1)]
    return nn.Sequential(*(Basic(*s) if config.layer_type == "basic" else Bottleneck(*s, config) for s in sizes))


class ResNet(Pretrained):
    """An image classifier, for images of any size.

    >>> model = models.ResNet(models.ResNetConfig(hidden_sizes=(8, 8, 16, 16), embedding_size=8, num_labels=5))
    >>> model(tt.randn((2, 3, 40, 40))).shape
    (2, 5)
    """

    HEAD = ("fc",)
    RENAMES: ClassVar[Mapping[str, str | None]] = {
        r"^resnet\.": "",
        r"^embedder\.embedder\.": "layer.0.",
        **{rf"^encoder\.stages\.{n}\.layers": f"layer{n + 1}" for n in range(4)},
        **{rf"layer\.{n}\.convolution": f"conv{n + 1}" for n in range(3)},
        **{rf"layer\.{n}\.normalization": f"bn{n + 1}" for n in range(3)},
        r"shortcut\.convolution": "downsample.0",
        r"shortcut\.normalization": "downsample.1",
        r"^classifier\.1": "fc",
    }

    def __init__(self, config: ResNetConfig) -> None:
        self.config = config
        self.conv1 = nn.Conv2d(config.num_channels, config.embedding_size, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(config.embedding_size)
        self.layer1, self.layer2, self.layer3, self.layer4 = (stage(config, number) for number in range(4))
        self.fc = nn.Linear(config.hidden_sizes[-1], config.num_labels)

    def features(self, images: Float[Tensor, "batch num_channels height width"]) -> Float[Tensor, "batch features"]:
        """What the head is given: the mean of each of the last stage's channels."""
        x = self.bn1(self.conv1(images)).relu().max_pool2d(3, stride=2, padding=1)
        return self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3))

    def __call__(self, images: Float[Tensor, "batch num_channels height width"]) -> Float[Tensor, "batch num_labels"]:
        return self.fc(self.features(images))

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        settings.unpack("model_args")
        settings.require(model_type="resnet", hidden_act="relu", global_pool="avg")
        settings.ignore("stage_names", "out_features", "out_indices", "num_features", "label_descriptions")
        wide = (256, 512, 1024, 2048)
        if settings.get("architecture"):
            name = settings.choice("architecture", *TIMM)
            depths, groups, width = TIMM[name]
            if name not in ("resnet18", "resnet34"):
                settings.set(layer_type="bottleneck", hidden_sizes=wide)
            settings.set(depths=depths, groups=groups, width_per_group=width, num_labels=settings.get("num_classes"))
            settings.set(num_channels=settings.get("in_chans"))
            if len(names := settings.get("label_names", ())) == settings.get("num_labels"):
                settings.set(labels=names)
            images = settings.get("pretrained_cfg", {})
            settings.set(image_mean=images.get("mean"), image_std=images.get("std"))
        else:
            settings.default(layer_type="bottleneck", depths=(3, 4, 6, 3), hidden_sizes=wide)
            images = settings.file("preprocessor_config.json")
            settings.set(image_mean=images.get("image_mean"), image_std=images.get("image_std"))
        return cls(settings.fill(ResNetConfig))
