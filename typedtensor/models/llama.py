"""Llama, and the models that are published as one, such as SmolLM2. The layers have transformers' names."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import typedtensor as tt
from typedtensor import Bool, Float, Int, Tensor, nn
from typedtensor.models import Activation, ActivationName, Cache, Causal, Pretrained, Settings


@dataclass(frozen=True, kw_only=True)
class LlamaConfig:
    """The defaults are those of the first Llama, with 7 billion parameters. From `rope_type` on is the rope scaling."""

    vocab_size: int = 32000
    hidden_size: int = 4096
    intermediate_size: int = 11008
    num_hidden_layers: int = 32
    num_attention_heads: int = 32
    num_key_value_heads: int | None = None
    head_dim: int | None = None
    max_position_embeddings: int = 2048
    hidden_act: ActivationName = "silu"
    rms_norm_eps: float = 1e-6
    attention_bias: bool = False
    mlp_bias: bool = False
    attention_dropout: float = 0.0
    tie_word_embeddings: bool = False
    pad_token_id: int | None = None
    eos_token_id: int | Sequence[int] | None = 2
    rope_theta: float = 10000.0
    rope_type: Literal["default", "linear", "llama3", "yarn"] = "default"
    factor: float = 1.0
    original_max_position_embeddings: int | None = None
    low_freq_factor: float = 1.0
    high_freq_factor: float = 4.0
    beta_slow: float = 1.0
    beta_fast: float = 32.0
    attention_factor: float | None = None

    def __post_init__(self) -> None:
        if self.num_attention_heads < 1 or self.rope_theta <= 1 or self.factor <= 0:
            raise ValueError("num_attention_heads and the rope's factor must be above 0, and rope_theta above 1")
        if self.rope_type == "default" and self.factor != 1:
            raise ValueError(f"the rope has a factor of {self.factor}, and no rope_type to say how it applies")


def rope_frequencies(config: LlamaConfig, size: int) -> list[float]:
    """Radians per position for each pair of a head's features. Scaling slows the pairs that turn least by `factor`."""
    trained = config.original_max_position_embeddings or config.max_position_embeddings

    def pair_with(turns: float) -> float:
        return size / 2 * math.log(trained / (2 * math.pi * turns), config.rope_theta)

    frequencies = []
    for pair in range(size // 2):
        frequency = config.rope_theta ** (-2 * pair / size)
        if config.rope_type == "llama3":
            turns = trained * frequency / (2 * math.pi)
            slowed = (config.high_freq_factor - turns) / max(config.high_freq_factor - config.low_freq_factor, 1e-9)
        elif config.rope_type == "yarn":
            first = max(math.floor(pair_with(config.beta_fast)), 0)
            last = min(math.ceil(pair_with(config.beta_slow)), size - 1)
            slowed = (pair - first) / max(last - first, 1e-3)
        else:
            slowed = config.rope_type == "linear"
        frequencies.append(frequency * (1 + min(max(slowed, 0), 1) * (1 / config.factor - 1)))
    return frequencies


class Attention(nn.Module):
    def __init__(self, config: LlamaConfig, size: int) -> None:
        width, heads, bias = config.hidden_size, config.num_attention_heads, config.attention_bias
        groups = config.num_key_value_heads or heads
        self.size, self.dropout, self.scale = size, config.attention_dropout, size**-0.5
        if config.rope_type == "yarn":  # it sharpens both the queries and the keys
            self.scale *= (config.attention_factor or 1 + 0.1 * math.log(max(config.factor, 1))) ** 2
        self.q_proj = nn.Linear(width, heads * size, bias)
        self.k_proj = nn.Linear(width, groups * size, bias)
        self.v_proj = nn.Linear(width, groups * size, bias)
        self.o_proj = nn.Linear(heads * size, width, bias)

    def __call__(
        self, x: Float[Tensor, "batch time hidden_size"], causal: Causal, frequencies: Float[Tensor, "pairs"]
    ) -> Float[Tensor, "batch time hidden_size"]:
        q, k, v = (f(x).rearrange("b t (h d) -> b h t d", d=self.size) for f in (self.q_proj, self.k_proj, self.v_proj))
        q = nn.rotary_embedding(q, causal.positions.unsqueeze(1), frequencies=frequencies)
        k = nn.rotary_embedding(k, causal.positions.unsqueeze(1), frequencies=frequencies)
        attended = causal.attend(q, k, v, dropout_p=self.dropout if self.trains_on(x) else 0.0, scale=self.scale)
        return self.o_proj(attended.rearrange("b h t d -> b t (h d)"))


class Mlp(nn.Module):
    def __init__(self, config: LlamaConfig) -> None:
        self.gate_proj = nn.Linear(config.hidden_size, config.intermediate_size, config.mlp_bias)
        self.up_proj = nn.Linear(config.hidden_size, config.intermediate_size, config.mlp_bias)
        self.down_proj = nn.Linear(config.intermediate_size, config.hidden_size, config.mlp_bias)
        self.activation = Activation(config.hidden_act)

    def __call__(self, x: Float[Tensor, "batch time hidden_size"]) -> Float[Tensor, "batch time hidden_size"]:
        return self.down_proj(self.activation(self.gate_proj(x)) * self.up_proj(x))


class Layer(nn.Module):
    def __init__(self, config: LlamaConfig, size: int) -> None:
        self.input_layernorm = nn.RMSNorm(config.hidden_size, config.rms_norm_eps)
        self.self_attn = Attention(config, size)
        self.post_attention_layernorm = nn.RMSNorm(config.hidden_size, config.rms_norm_eps)
        self.mlp = Mlp(config)

    def __call__(
        self, x: Float[Tensor, "batch time hidden_size"], causal: Causal, frequencies: Float[Tensor, "pairs"]
    ) -> Float[Tensor, "batch time hidden_size"]:
        x = x + self.self_attn(self.input_layernorm(x), causal, frequencies)
        return x + self.mlp(self.post_attention_layernorm(x))


class Llama(Pretrained):
    """At each token, the logits of the next one. `mask` is false at padding.

    >>> sizes = models.LlamaConfig(vocab_size=9, hidden_size=64, intermediate_size=8, num_hidden_layers=1)
    >>> models.Llama(sizes)(tt.tensor([[1, 2, 3]])).shape
    (1, 3, 9)
    """

    RENAMES: ClassVar[Mapping[str, str | None]] = {r"^model\.": "", r"\.inv_freq$|^score\.": None}

    def __init__(self, config: LlamaConfig) -> None:
        self.config, self.context, self.stop_tokens = config, config.max_position_embeddings, config.eos_token_id
        size = config.head_dim or config.hidden_size // config.num_attention_heads
        self.frequencies = rope_frequencies(config, size)  # Python's floats, which no `astype` rounds
        self.embed_tokens = nn.Embedding(config.vocab_size, config.hidden_size, config.pad_token_id)
        self.layers = [Layer(config, size) for _ in range(config.num_hidden_layers)]
        self.norm = nn.RMSNorm(config.hidden_size, config.rms_norm_eps)
        self.lm_head = nn.Linear(config.hidden_size, config.vocab_size, bias=False)
        nn.init.normal_(self.embed_tokens.weight, std=0.02)
        if config.tie_word_embeddings:
            self.lm_head.weight = self.embed_tokens.weight

    def features(
        self,
        tokens: Int[Tensor, "batch time"],
        mask: Bool[Tensor, "batch time"] | None = None,
        cache: Cache | None = None,
    ) -> Float[Tensor, "batch time hidden_size"]:
        """What the head is given."""
        causal = Causal(tokens, mask, cache, self.context)
        x, frequencies = self.embed_tokens(tokens), tt.tensor(self.frequencies, device=tokens.device)
        for layer in self.layers:
            x = layer(x, causal, frequencies)
        return self.norm(x)

    def __call__(
        self,
        tokens: Int[Tensor, "batch time"],
        mask: Bool[Tensor, "batch time"] | None = None,
        cache: Cache | None = None,
    ) -> Float[Tensor, "batch time vocab_size"]:
        return self.lm_head(self.features(tokens, mask, cache))

    def next_logits(
        self, tokens: Int[Tensor, "batch time"], mask: Bool[Tensor, "batch time"] | None, cache: Cache
    ) -> Float[Tensor, "batch vocab_size"]:
        return self.lm_head(self.features(tokens, mask, cache)[:, -1])

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        settings.unpack("rope_parameters")
        settings.unpack("rope_scaling")  # its name before transformers 5
        settings.set(rope_type=settings.get("rope_type", settings.get("type")))
        settings.require(model_type="llama", rope_interleaved=False, partial_rotary_factor=1, truncate=True)
        settings.ignore("is_llama_config", "pretraining_tp")
        settings.set(eos_token_id=settings.file("generation_config.json").get("eos_token_id"))
        return cls(settings.fill(LlamaConfig))
