"""The Vision Transformer and DINOv2: the encoder, and the encoder with a head that classifies images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import typedtensor as tt
from typedtensor import Float, Tensor, nn
from typedtensor.models import Activation, ActivationName, Pretrained, Settings


@dataclass(frozen=True, kw_only=True)
class ViTConfig:
    """The defaults are those of vit-base-patch16-224. `image_mean` and `image_std` are for pixels from 0 to 1."""

    model_type: Literal["vit", "dinov2"] = "vit"
    image_size: int = 224
    patch_size: int = 16
    num_channels: int = 3
    hidden_size: int = 768
    intermediate_size: int = 3072
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    hidden_act: ActivationName = "gelu"
    use_swiglu_ffn: bool = False
    qkv_bias: bool = True
    layer_norm_eps: float = 1e-12
    layerscale_value: float | None = None
    hidden_dropout_prob: float = 0.0
    attention_probs_dropout_prob: float = 0.0
    num_labels: int = 2
    labels: Sequence[str] = ()
    image_mean: Sequence[float] = (0.5, 0.5, 0.5)
    image_std: Sequence[float] = (0.5, 0.5, 0.5)


def read_config(settings: Settings) -> ViTConfig:
    if settings.choice("model_type", "vit", "dinov2") == "dinov2":
        inner = int(settings.get("hidden_size", 768) * settings.get("mlp_ratio", 4))
        settings.set(intermediate_size=(inner * 2 // 3 + 7) // 8 * 8 if settings.get("use_swiglu_ffn") else inner)
        settings.default(patch_size=14, layer_norm_eps=1e-6, layerscale_value=1.0)
        settings.default(image_mean=(0.485, 0.456, 0.406), image_std=(0.229, 0.224, 0.225))
    settings.require(drop_path_rate=0)
    # These are for heads and outputs that are not here.
    settings.ignore("encoder_stride", "pooler_act", "pooler_output_size", "use_mask_token", "apply_layernorm")
    settings.ignore("reshape_hidden_states", "stage_names", "out_features", "out_indices")
    images = settings.file("preprocessor_config.json")
    settings.set(image_mean=images.get("image_mean"), image_std=images.get("image_std"))
    return settings.fill(ViTConfig)


class Scale(nn.Module):
    def __init__(self, width: int, start: float) -> None:
        self.weight = nn.parameter(tt.full((width,), float(start)))

    def __call__(self, x: Float[Tensor, "batch time width"]) -> Float[Tensor, "batch time width"]:
        return x * self.weight


class Layer(nn.Module):
    def __init__(self, config: ViTConfig) -> None:
        width, inner, start = config.hidden_size, config.intermediate_size, config.layerscale_value
        self.heads, self.attention_dropout = config.num_attention_heads, config.attention_probs_dropout_prob
        self.attention_norm = nn.LayerNorm(width, config.layer_norm_eps)
        self.query, self.key, self.value = (nn.Linear(width, width, config.qkv_bias) for _ in range(3))
        self.mix = nn.Linear(width, width)
        self.attention_scale = nn.Identity() if start is None else Scale(width, start)
        self.mlp_norm = nn.LayerNorm(width, config.layer_norm_eps)
        self.expand = nn.Linear(width, 2 * inner if config.use_swiglu_ffn else inner)
        self.activation = SwiGlu() if config.use_swiglu_ffn else Activation(config.hidden_act)
        self.shrink = nn.Linear(inner, width)
        self.mlp_scale = nn.Identity() if start is None else Scale(width, start)
        self.dropout = nn.Dropout(config.hidden_dropout_prob)

    def __call__(self, x: Float[Tensor, "batch time hidden_size"]) -> Float[Tensor, "batch time hidden_size"]:
        y = self.attention_norm(x)
        q, k, v = (f(y).rearrange("b t (h d) -> b h t d", h=self.heads) for f in (self.query, self.key, self.value))
        dropout = self.attention_dropout if self.trains_on(x) else 0.0
        attended = nn.scaled_dot_product_attention(q, k, v, dropout_p=dropout).rearrange("b h t d -> b t (h d)")
        x = x + self.attention_scale(self.dropout(self.mix(attended)))
        return x + self.mlp_scale(self.dropout(self.shrink(self.activation(self.expand(self.mlp_norm(x))))))


class SwiGlu(nn.Module):
    def __call__(self, x: Float[Tensor, "batch time 2*width"]) -> Float[Tensor, "batch time width"]:
        gate, value = x.chunk(2, -1)
        return gate.silu() * value


class ViT(Pretrained):
    """The encoder, which gives the features of the class token and then of each patch, row by row.

    Images may have any size: the table of positions is resized to fit.

    >>> model = models.ViT(models.ViTConfig(hidden_size=24, intermediate_size=32, num_hidden_layers=1))
    >>> model(tt.randn((2, 3, 32, 48))).shape
    (2, 7, 24)
    """

    RENAMES: ClassVar[Mapping[str, str | None]] = {
        r"^(vit|dinov2)\.": "",
        r"^(pooler|classifier|decoder)\.|\.mask_token$": None,
        r"^embeddings\.patch_embeddings\.projection": "patches",
        r"^embeddings\.position_embeddings": "positions",
        r"^embeddings\.|attention\.attention\.": "",
        r"^encoder\.layer": "layers",
        r"layernorm_before|norm1": "attention_norm",
        r"attention\.output\.dense": "mix",
        r"layer_scale1\.lambda1": "attention_scale.weight",
        r"layernorm_after|norm2": "mlp_norm",
        r"intermediate\.dense|mlp\.(fc1|weights_in)": "expand",
        r"output\.dense|mlp\.(fc2|weights_out)": "shrink",
        r"layer_scale2\.lambda1": "mlp_scale.weight",
        r"^layernorm": "norm",
    }

    def __init__(self, config: ViTConfig) -> None:
        self.config, self.side = config, config.image_size // config.patch_size
        self.patches = nn.Conv2d(config.num_channels, config.hidden_size, config.patch_size, config.patch_size)
        self.cls_token = nn.parameter(0.02 * tt.randn((1, 1, config.hidden_size)))
        self.positions = nn.parameter(0.02 * tt.randn((1, 1 + self.side * self.side, config.hidden_size)))
        self.dropout = nn.Dropout(config.hidden_dropout_prob)
        self.layers = [Layer(config) for _ in range(config.num_hidden_layers)]
        self.norm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)

    def __call__(
        self, images: Float[Tensor, "batch num_channels height width"]
    ) -> Float[Tensor, "batch tokens hidden_size"]:
        patches = self.patches(images)
        batch, features, rows, columns = patches.shape
        places = self.positions[:, 1:].rearrange("1 (h w) c -> 1 c h w", h=self.side)
        places = places.upsample2d(size=(rows, columns), mode="bicubic")  # which does nothing at the table's own size
        first = (self.cls_token + self.positions[:, :1]).broadcast_to((batch, 1, features))
        x = self.dropout(tt.concat([first, (patches + places).rearrange("b c h w -> b (h w) c")], 1))
        for layer in self.layers:
            x = layer(x)
        return self.norm(x)

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(read_config(settings))


class ViTClassifier(Pretrained):
    """The encoder `vit`, and a head on the class token. DINOv2's head reads the mean of the patches too."""

    HEAD = ("classifier",)
    RENAMES: ClassVar[Mapping[str, str | None]] = {
        r"^classifier": "head",  # out of the encoder's way, which drops it
        **ViT.RENAMES,
        r"^(?!head\.)": "vit.",
        r"^head": "classifier",
    }

    def __init__(self, config: ViTConfig) -> None:
        self.config = config
        self.vit = ViT(config)
        self.classifier = nn.Linear(config.hidden_size * (1 if config.model_type == "vit" else 2), config.num_labels)

    def __call__(self, images: Float[Tensor, "batch num_channels height width"]) -> Float[Tensor, "batch num_labels"]:
        x = self.vit(images)
        return self.classifier(
            x[:, 0] if self.config.model_type == "vit" else tt.concat([x[:, 0], x[:, 1:].mean(1)], 1)
        )

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(read_config(settings))
