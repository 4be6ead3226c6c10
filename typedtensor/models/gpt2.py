"""GPT-2."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from typedtensor import Bool, Float, Int, Tensor, nn
from typedtensor.models import Activation, ActivationName, Cache, Causal, Pretrained, Settings


@dataclass(frozen=True, kw_only=True)
class GPT2Config:
    """The defaults are those of the smallest GPT-2. `n_inner` is four times `n_embd` if it is None."""

    vocab_size: int = 50257
    n_positions: int = 1024
    n_embd: int = 768
    n_inner: int | None = None
    n_layer: int = 12
    n_head: int = 12
    activation_function: ActivationName = "gelu_new"
    layer_norm_epsilon: float = 1e-5
    embd_pdrop: float = 0.1
    attn_pdrop: float = 0.1
    resid_pdrop: float = 0.1
    tie_word_embeddings: bool = True
    eos_token_id: int | Sequence[int] | None = 50256


class Block(nn.Module):
    def __init__(self, config: GPT2Config) -> None:
        width, inner = config.n_embd, config.n_inner or 4 * config.n_embd
        self.heads, self.attention_dropout = config.n_head, config.attn_pdrop
        self.attention_norm = nn.LayerNorm(width, config.layer_norm_epsilon)
        self.qkv = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width, config.layer_norm_epsilon)
        self.expand = nn.Linear(width, inner)
        self.activation = Activation(config.activation_function)
        self.shrink = nn.Linear(inner, width)
        self.dropout = nn.Dropout(config.resid_pdrop)

    def __call__(self, x: Float[Tensor, "batch time n_embd"], causal: Causal) -> Float[Tensor, "batch time n_embd"]:
        q, k, v = self.qkv(self.attention_norm(x)).rearrange("b t (n h d) -> n b h t d", n=3, h=self.heads)
        attended = causal.attend(q, k, v, dropout_p=self.attention_dropout if self.trains_on(x) else 0.0)
        x = x + self.dropout(self.mix(attended.rearrange("b h t d -> b t (h d)")))
        return x + self.dropout(self.shrink(self.activation(self.expand(self.mlp_norm(x)))))


class GPT2(Pretrained):
    """At each token, the logits of the next one. `mask` is false at padding.

    >>> models.GPT2(models.GPT2Config(vocab_size=9, n_embd=12, n_layer=1))(tt.tensor([[1, 2, 3]])).shape
    (1, 3, 9)
    """

    RENAMES: ClassVar[Mapping[str, str | None]] = {
        r"\.attn\.(masked_)?bias$|^(score|classifier|qa_outputs|multiple_choice_head)\.": None,  # masks, other heads
        r"^transformer\.": "",
        r"^wte": "tokens",
        r"^wpe": "positions",
        r"^h\.": "layers.",
        r"ln_1": "attention_norm",
        r"attn\.c_attn": "qkv",
        r"attn\.c_proj": "mix",
        r"ln_2": "mlp_norm",
        r"mlp\.c_fc": "expand",
        r"mlp\.c_proj": "shrink",
        r"^ln_f": "norm",
    }

    def __init__(self, config: GPT2Config) -> None:
        self.config, self.context, self.stop_tokens = config, config.n_positions, config.eos_token_id
        self.tokens = nn.Embedding(config.vocab_size, config.n_embd)
        self.positions = nn.Embedding(config.n_positions, config.n_embd)
        self.dropout = nn.Dropout(config.embd_pdrop)
        self.layers = [Block(config) for _ in range(config.n_layer)]
        self.norm = nn.LayerNorm(config.n_embd, config.layer_norm_epsilon)
        self.lm_head = nn.Linear(config.n_embd, config.vocab_size, bias=False)
        for table in (self.tokens, self.positions):
            nn.init.normal_(table.weight, std=0.02)  # the tokens' table also makes the logits, which should start small
        if config.tie_word_embeddings:
            self.lm_head.weight = self.tokens.weight

    def features(
        self,
        tokens: Int[Tensor, "batch time"],
        mask: Bool[Tensor, "batch time"] | None = None,
        cache: Cache | None = None,
    ) -> Float[Tensor, "batch time n_embd"]:
        """What the head is given."""
        causal = Causal(tokens, mask, cache, self.context)
        x = self.dropout(self.tokens(tokens) + self.positions(causal.positions.on_tape_of(tokens)))
        for layer in self.layers:
            x = layer(x, causal)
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
        settings.require(model_type="gpt2", scale_attn_weights=True, scale_attn_by_inverse_layer_idx=False)
        # Scores are always computed in float32, and the summary is a head that is not here.
        settings.ignore("n_ctx", "n_special", "predict_special_tokens", "reorder_and_upcast_attn", "summary_type")
        settings.ignore("summary_activation", "summary_first_dropout", "summary_proj_to_labels", "summary_use_proj")
        settings.set(eos_token_id=settings.file("generation_config.json").get("eos_token_id"))
        return cls(settings.fill(GPT2Config))

    def convert(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """The published files keep the weights of linear layers as (in, out)."""
        return super().convert({name: x.T if ".c_" in name and x.ndim == 2 else x for name, x in tensors.items()})
