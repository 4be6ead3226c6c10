"""BERT, MiniLM and DistilBERT: the encoder, and the encoder with a head that classifies whole texts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import typedtensor as tt
from typedtensor import Bool, Float, Int, Tensor, nn
from typedtensor.models import Activation, ActivationName, Pretrained, Settings, check_tokens

# DistilBERT's word for each setting.
DISTILBERT = {
    "hidden_size": "dim",
    "intermediate_size": "hidden_dim",
    "num_hidden_layers": "n_layers",
    "num_attention_heads": "n_heads",
    "hidden_act": "activation",
    "hidden_dropout_prob": "dropout",
    "attention_probs_dropout_prob": "attention_dropout",
    "classifier_dropout": "seq_classif_dropout",
}


@dataclass(frozen=True, kw_only=True)
class BertConfig:
    """The defaults are those of bert-base-uncased."""

    model_type: Literal["bert", "distilbert"] = "bert"
    vocab_size: int = 30522
    hidden_size: int = 768
    intermediate_size: int = 3072
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    pad_token_id: int | None = 0
    hidden_act: ActivationName = "gelu"
    layer_norm_eps: float = 1e-12
    hidden_dropout_prob: float = 0.1
    attention_probs_dropout_prob: float = 0.1
    classifier_dropout: float | None = None
    num_labels: int = 2
    labels: Sequence[str] = ()


def read_config(settings: Settings) -> BertConfig:
    if settings.choice("model_type", "bert", "distilbert") == "distilbert":
        settings.default(type_vocab_size=0, num_hidden_layers=6, classifier_dropout=0.2)
        settings.set(**{ours: settings.get(theirs) for ours, theirs in DISTILBERT.items()})
    settings.require(position_embedding_type="absolute")
    # Sinusoids are in the file as any table of positions is. The others are for heads that are not here, or are
    # left over from TensorFlow.
    settings.ignore("sinusoidal_pos_embds", "qa_dropout", "tie_weights_", "tie_word_embeddings", "directionality")
    settings.ignore("pooler_fc_size", "pooler_num_attention_heads", "pooler_num_fc_layers", "pooler_size_per_head")
    settings.ignore("pooler_type", "sbert_ce_default_activation_function", "sentence_transformers")
    return settings.fill(BertConfig)


class Layer(nn.Module):
    def __init__(self, config: BertConfig) -> None:
        width = config.hidden_size
        self.heads, self.attention_dropout = config.num_attention_heads, config.attention_probs_dropout_prob
        self.query, self.key, self.value = nn.Linear(width, width), nn.Linear(width, width), nn.Linear(width, width)
        self.mix = nn.Linear(width, width)
        self.mix_dropout = nn.Dropout(config.hidden_dropout_prob if config.model_type == "bert" else 0)
        self.attention_norm = nn.LayerNorm(width, config.layer_norm_eps)
        self.expand = nn.Linear(width, config.intermediate_size)
        self.activation = Activation(config.hidden_act)
        self.shrink = nn.Linear(config.intermediate_size, width)
        self.dropout = nn.Dropout(config.hidden_dropout_prob)
        self.mlp_norm = nn.LayerNorm(width, config.layer_norm_eps)

    def __call__(
        self, x: Float[Tensor, "batch time hidden_size"], mask: Bool[Tensor, "batch 1 1 time"] | None
    ) -> Float[Tensor, "batch time hidden_size"]:
        q, k, v = (f(x).rearrange("b t (h d) -> b h t d", h=self.heads) for f in (self.query, self.key, self.value))
        dropout = self.attention_dropout if self.trains_on(x) else 0.0
        attended = nn.scaled_dot_product_attention(q, k, v, mask, dropout_p=dropout)
        x = self.attention_norm(x + self.mix_dropout(self.mix(attended.rearrange("b h t d -> b t (h d)"))))
        return self.mlp_norm(x + self.dropout(self.shrink(self.activation(self.expand(x)))))


class Bert(Pretrained):
    """The encoder, which gives the features of each token. `mask` is false at padding.

    `segments` says which text of a pair each token is from, and is 0 throughout by default.

    >>> model = models.Bert(models.BertConfig(hidden_size=24, intermediate_size=32, num_hidden_layers=1))
    >>> model(tt.tensor([[101, 7592, 102]])).shape
    (1, 3, 24)
    """

    RENAMES: ClassVar[Mapping[str, str | None]] = {
        r"^(distil)?bert\.": "",
        r"^(cls\.|vocab_|pooler\.|(pre_)?classifier\.|qa_outputs\.)|\.(position|token_type)_ids$": None,
        r"\.gamma$": ".weight",
        r"\.beta$": ".bias",
        r"^embeddings\.word_embeddings": "tokens",
        r"^embeddings\.position_embeddings": "positions",
        r"^embeddings\.token_type_embeddings": "segments",
        r"^embeddings\.LayerNorm": "norm",
        r"^(encoder|transformer)\.layer": "layers",
        r"attention\.(self\.query|q_lin)": "query",
        r"attention\.(self\.key|k_lin)": "key",
        r"attention\.(self\.value|v_lin)": "value",
        r"attention\.(output\.dense|out_lin)": "mix",
        r"attention\.output\.LayerNorm|sa_layer_norm": "attention_norm",
        r"intermediate\.dense|ffn\.lin1": "expand",
        r"output\.dense|ffn\.lin2": "shrink",
        r"output\.LayerNorm|output_layer_norm": "mlp_norm",
    }

    def __init__(self, config: BertConfig) -> None:
        self.config = config
        self.tokens = nn.Embedding(config.vocab_size, config.hidden_size, config.pad_token_id)
        self.positions = nn.Embedding(config.max_position_embeddings, config.hidden_size)
        self.segments = nn.Embedding(config.type_vocab_size, config.hidden_size) if config.type_vocab_size else None
        self.norm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        self.dropout = nn.Dropout(config.hidden_dropout_prob)
        self.layers = [Layer(config) for _ in range(config.num_hidden_layers)]

    def __call__(
        self,
        tokens: Int[Tensor, "batch time"],
        mask: Bool[Tensor, "batch time"] | None = None,
        segments: Int[Tensor, "batch time"] | None = None,
    ) -> Float[Tensor, "batch time hidden_size"]:
        check_tokens(tokens, mask, self.config.max_position_embeddings)
        x = self.tokens(tokens) + self.positions(tt.arange(tokens.shape[1], device=tokens.device).on_tape_of(tokens))
        if self.segments is not None:
            x = x + self.segments((tt.zeros_like(tokens) if segments is None else segments).on_tape_of(tokens))
        elif segments is not None:
            raise ValueError("Bert: this model has no segments, so leave them out")
        x = self.dropout(self.norm(x))
        keys = None if mask is None else mask.rearrange("b t -> b 1 1 t")
        for layer in self.layers:
            x = layer(x, keys)
        return x

    def embed(
        self, tokens: Int[Tensor, "batch time"], mask: Bool[Tensor, "batch time"] | None = None
    ) -> Float[Tensor, "batch hidden_size"]:
        """A unit vector for each text, along the mean of its tokens' features, as the all-MiniLM models are used."""
        x = self(tokens, mask)
        return (x if mask is None else tt.where(mask.unsqueeze(-1), x, 0)).mean(1).normalize()

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(read_config(settings))


class BertClassifier(Pretrained):
    """The encoder `bert`, and a head that gives each text's logits from the features of its first token."""

    HEAD = ("pool", "classifier")
    RENAMES: ClassVar[Mapping[str, str | None]] = {
        r"^(bert\.)?pooler\.dense|^pre_classifier": "pool",
        r"^classifier": "head",  # out of the encoder's way, which drops it
        **Bert.RENAMES,
        r"^(?!pool\.|head\.)": "bert.",
        r"^head": "classifier",
    }

    def __init__(self, config: BertConfig) -> None:
        self.config = config
        self.bert = Bert(config)
        self.pool = nn.Linear(config.hidden_size, config.hidden_size)
        rate = config.classifier_dropout
        self.dropout = nn.Dropout(config.hidden_dropout_prob if rate is None else rate)
        self.classifier = nn.Linear(config.hidden_size, config.num_labels)

    def __call__(
        self,
        tokens: Int[Tensor, "batch time"],
        mask: Bool[Tensor, "batch time"] | None = None,
        segments: Int[Tensor, "batch time"] | None = None,
    ) -> Float[Tensor, "batch num_labels"]:
        pooled = self.pool(self.bert(tokens, mask, segments)[:, 0])
        return self.classifier(self.dropout(pooled.tanh() if self.config.model_type == "bert" else pooled.relu()))

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(read_config(settings))
