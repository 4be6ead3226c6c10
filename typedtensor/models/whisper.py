"""Whisper, from sound to tokens. The layers have transformers' names."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self

import typedtensor as tt
from typedtensor import Bool, Float, Int, Tensor, nn
from typedtensor.models import Activation, ActivationName, Cache, Causal, Pretrained, Settings, generate

RATE, FRAME, HOP = 16000, 400, 160  # samples in a second, in a frame of the spectrogram, and from one frame to the next


@dataclass(frozen=True, kw_only=True)
class WhisperConfig:
    """The default sizes are those of whisper-tiny. A model for English alone has no `lang_to_id` or `task_to_id`."""

    vocab_size: int = 51865
    num_mel_bins: int = 80
    d_model: int = 384
    encoder_layers: int = 4
    encoder_attention_heads: int = 6
    encoder_ffn_dim: int = 1536
    decoder_layers: int = 4
    decoder_attention_heads: int = 6
    decoder_ffn_dim: int = 1536
    max_source_positions: int = 1500
    max_target_positions: int = 448
    activation_function: ActivationName = "gelu"
    dropout: float = 0.0
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0
    decoder_start_token_id: int = 50257
    eos_token_id: int | Sequence[int] = 50256
    no_timestamps_token_id: int | None = None
    lang_to_id: dict[str, int] = field(default_factory=dict)
    task_to_id: dict[str, int] = field(default_factory=dict)
    suppress_tokens: Sequence[int] = ()
    begin_suppress_tokens: Sequence[int] = ()


def mel_filters(bins: int) -> Float[Tensor, "bins 201"]:
    """Triangles of equal area, evenly spaced on Slaney's scale, which is linear up to 1 kHz and logarithmic above."""
    growth = math.log(6.4) / 27
    mels = [(15 + math.log(RATE / 2 / 1000) / growth) * edge / (bins + 1) for edge in range(bins + 2)]
    edges = tt.tensor([[mel * 200 / 3 if mel < 15 else 1000 * math.exp((mel - 15) * growth)] for mel in mels])
    low, middle, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = tt.arange(FRAME // 2 + 1, dtype=tt.float32) * (RATE / FRAME)
    return tt.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle)).relu() * 2 / (high - low)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        self.heads, self.dropout = heads, dropout
        self.q_proj, self.k_proj = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.v_proj, self.out_proj = nn.Linear(width, width), nn.Linear(width, width)

    def keys_and_values(self, x: Float[Tensor, "batch source width"]) -> Float[Tensor, "2 batch heads source size"]:
        return tt.stack([f(x).rearrange("b s (h d) -> b h s d", h=self.heads) for f in (self.k_proj, self.v_proj)])

    def __call__(
        self,
        x: Float[Tensor, "batch time width"],
        memory: Float[Tensor, "2 batch heads source size"] | None = None,
        causal: Causal | None = None,
    ) -> Float[Tensor, "batch time width"]:
        q = self.q_proj(x).rearrange("b t (h d) -> b h t d", h=self.heads)
        k, v = self.keys_and_values(x) if memory is None else memory
        dropout = self.dropout if self.trains_on(x) else 0.0
        if causal is None:
            attended = nn.scaled_dot_product_attention(q, k, v, dropout_p=dropout)
        else:
            attended = causal.attend(q, k, v, dropout_p=dropout)
        return self.out_proj(attended.rearrange("b h t d -> b t (h d)"))


class Layer(nn.Module):
    """The encoder's, or with `listens` the decoder's, which also attends to the sound."""

    def __init__(self, config: WhisperConfig, heads: int, inner: int, listens: bool = False) -> None:
        self.self_attn_layer_norm = nn.LayerNorm(config.d_model)
        self.self_attn = Attention(config.d_model, heads, config.attention_dropout)
        if listens:
            self.encoder_attn_layer_norm = nn.LayerNorm(config.d_model)
            self.encoder_attn = Attention(config.d_model, heads, config.attention_dropout)
        self.final_layer_norm = nn.LayerNorm(config.d_model)
        self.fc1, self.fc2 = nn.Linear(config.d_model, inner), nn.Linear(inner, config.d_model)
        self.activation = nn.Sequential(Activation(config.activation_function), nn.Dropout(config.activation_dropout))
        self.dropout = nn.Dropout(config.dropout)

    def __call__(
        self,
        x: Float[Tensor, "batch time d_model"],
        memory: Float[Tensor, "2 batch heads source size"] | None = None,
        causal: Causal | None = None,
    ) -> Float[Tensor, "batch time d_model"]:
        x = x + self.dropout(self.self_attn(self.self_attn_layer_norm(x), causal=causal))
        if memory is not None:
            x = x + self.dropout(self.encoder_attn(self.encoder_attn_layer_norm(x), memory))
        return x + self.dropout(self.fc2(self.activation(self.fc1(self.final_layer_norm(x)))))


class Encoder(nn.Module):
    def __init__(self, config: WhisperConfig) -> None:
        width, heads, half = config.d_model, config.encoder_attention_heads, config.d_model // 2
        self.conv1 = nn.Conv1d(config.num_mel_bins, width, 3, padding=1)
        self.conv2 = nn.Conv1d(width, width, 3, stride=2, padding=1)
        places = tt.arange(config.max_source_positions, dtype=tt.float32).unsqueeze(1)
        angles = places / 10000 ** (tt.arange(half, dtype=tt.float32) / (half - 1))
        self.positions = nn.buffer(tt.concat([angles.sin(), angles.cos()], 1))
        self.dropout = nn.Dropout(config.dropout)
        self.layers = [Layer(config, heads, config.encoder_ffn_dim) for _ in range(config.encoder_layers)]
        self.layer_norm = nn.LayerNorm(width)

    def __call__(self, mel: Float[Tensor, "batch num_mel_bins frames"]) -> Float[Tensor, "batch source d_model"]:
        if mel.shape[-1] != 2 * len(self.positions):
            raise tt.ShapeError(f"Whisper reads {2 * len(self.positions)} frames, as log_mel gives, not {mel.shape}")
        x = self.dropout(self.conv2(self.conv1(mel).gelu()).gelu().transpose(1, 2) + self.positions)
        for layer in self.layers:
            x = layer(x)
        return self.layer_norm(x)


class Decoder(nn.Module):
    def __init__(self, config: WhisperConfig) -> None:
        width, heads, inner = config.d_model, config.decoder_attention_heads, config.decoder_ffn_dim
        self.config, self.context, self.stop_tokens = config, config.max_target_positions, config.eos_token_id
        self.embed_tokens = nn.Embedding(config.vocab_size, width)
        self.embed_positions = nn.Embedding(config.max_target_positions, width)
        self.dropout = nn.Dropout(config.dropout)
        self.layers = [Layer(config, heads, inner, listens=True) for _ in range(config.decoder_layers)]
        self.layer_norm = nn.LayerNorm(width)
        self.proj_out = nn.Linear(width, config.vocab_size, bias=False)
        self.proj_out.weight = self.embed_tokens.weight

    def listen(self, sound: Float[Tensor, "batch source d_model"]) -> list[Float[Tensor, "2 batch heads source size"]]:
        """Each layer's keys and values for the encoder's output, which are the same for every token."""
        return [layer.encoder_attn.keys_and_values(sound) for layer in self.layers]

    def __call__(
        self,
        tokens: Int[Tensor, "batch time"],
        memories: Sequence[Float[Tensor, "2 batch heads source size"]],
        mask: Bool[Tensor, "batch time"] | None = None,
        cache: Cache | None = None,
    ) -> Float[Tensor, "batch time vocab_size"]:
        causal = Causal(tokens, mask, cache, self.context)
        x = self.dropout(self.embed_tokens(tokens) + self.embed_positions(causal.positions.on_tape_of(tokens)))
        for layer, memory in zip(self.layers, memories, strict=True):
            x = layer(x, memory, causal)
        return self.proj_out(self.layer_norm(x))

    def next_logits(
        self,
        tokens: Int[Tensor, "batch time"],
        mask: Bool[Tensor, "batch time"] | None,
        cache: Cache,
        memories: Sequence[Float[Tensor, "2 batch heads source size"]],
    ) -> Float[Tensor, "batch vocab_size"]:
        is_first = tokens.shape[1] > 1  # only the prompt has several tokens
        banned = [*self.config.suppress_tokens, *(self.config.begin_suppress_tokens if is_first else ())]
        logits = self(tokens, memories, mask, cache)[:, -1]
        return logits.at[:, tt.tensor(banned, dtype=tt.int64, device=tokens.device)].set(-math.inf)


class Whisper(Pretrained):
    """Given the `log_mel` of a sound, the logits of the next token at each token of its text.

    Sound is one channel of 16,000 samples a second, from -1 to 1, as `tt.data.read_audio(path, 16000)` gives it.
    """

    RENAMES: ClassVar[Mapping[str, str | None]] = {
        r"^model\.": "",
        r"^encoder\.embed_positions\.weight": "encoder.positions",
        r"^proj_out": "decoder.proj_out",
    }

    def __init__(self, config: WhisperConfig) -> None:
        self.config, self.window = config, 2 * config.max_source_positions * HOP  # the samples that it hears at once
        self.encoder, self.decoder = Encoder(config), Decoder(config)

    def __call__(
        self, mel: Float[Tensor, "batch num_mel_bins frames"], tokens: Int[Tensor, "batch time"]
    ) -> Float[Tensor, "batch time vocab_size"]:
        return self.decoder(tokens.on_tape_of(mel), self.decoder.listen(self.encoder(mel.on_tape_of(tokens))))

    def log_mel(self, sound: Float[Tensor, "batch samples"]) -> Float[Tensor, "batch num_mel_bins frames"]:
        """The spectrogram of up to 30 seconds, filled up with silence, in the model's dtype and on its device."""
        if sound.ndim != 2 or sound.shape[1] > self.window:
            raise tt.ShapeError(f"log_mel: the sound must be (batch, at most {self.window} samples), not {sound.shape}")
        if sound.dtype.kind != "float":
            raise tt.DTypeError(f"log_mel: the samples must be floats from -1 to 1, not {sound.dtype}")
        # On the CPU, since not every device has a Fourier transform.
        whole = sound.to(tt.Cpu()).astype(tt.float32).pad(((0, 0), (0, self.window - sound.shape[1])))
        power = whole.stft(FRAME, HOP, window=tt.hann_window(FRAME)).square().sum(-1)[..., :-1]
        bels = (mel_filters(self.config.num_mel_bins) @ power).clip(1e-10).log() / math.log(10)
        mel = tt.maximum(bels, bels.max((1, 2), keepdims=True) - 8) / 4 + 1
        return mel.astype(self.encoder.positions.dtype).to(self.encoder.positions.device)

    def split(self, sound: Float[Tensor, "samples"]) -> list[Float[Tensor, "_"]]:
        """Pieces of up to 30 seconds. Each ends in the quietest tenth of a second of its last five seconds."""
        if sound.ndim != 1:
            raise tt.ShapeError(f"Whisper: the sound must be one channel of samples, not {sound.shape}")
        pieces, start, last = [], 0, self.window // 6
        while len(sound) - start > self.window:
            end, span = start + self.window, last // 50
            loudness = sound[end - 50 * span : end].square().rearrange("(n span) -> n span", n=50).sum(1)
            cut = end - span * int(loudness.flip(0).argmin()) - span // 2
            pieces.append(sound[start:cut])
            start = cut
        return [*pieces, sound[start:]]

    def detect_language(self, sound: Float[Tensor, "samples"]) -> str:
        """The code of the language, such as "fr", in the first piece of a sound that is not silence."""
        pieces = self.split(sound)
        return self._language(self._listen(next((piece for piece in pieces if (piece != 0).any()), pieces[0])))

    def transcribe(
        self, sound: Float[Tensor, "samples"], language: str | None = None, task: str = "transcribe"
    ) -> list[int]:
        """The tokens of what is said, for `tokenizer.decode`. The language is detected, unless its code is given.

        The task "translate" gives them in English.
        """
        config, text = self.config, []
        tasks, languages = config.task_to_id or ["transcribe"], [code[2:-2] for code in config.lang_to_id] or ["en"]
        if task not in tasks or language not in (None, *languages):
            wrong, known = (task, tasks) if task not in tasks else (language, languages)
            raise ValueError(f"transcribe: {wrong!r} is not one of this model's {', '.join(known)}")
        if config.no_timestamps_token_id is None:
            raise ValueError("transcribe: the model has no no_timestamps_token_id, which generation_config.json gives")
        for piece in self.split(sound):
            if not (piece != 0).any():  # it would make words up
                continue
            memories = self._listen(piece)
            language = language or self._language(memories)
            asked = [config.lang_to_id[f"<|{language}|>"], config.task_to_id[task]] if config.lang_to_id else []
            prompt = [config.decoder_start_token_id, *asked, config.no_timestamps_token_id]
            text += generate(self.decoder, [prompt], self.decoder.context - len(prompt), given=[memories])[0]
        return text

    def _listen(self, piece: Float[Tensor, "samples"]) -> list[Float[Tensor, "2 1 heads source size"]]:
        return self.decoder.listen(self.encoder(self.log_mel(piece.unsqueeze(0))))

    def _language(self, memories: Sequence[Float[Tensor, "2 1 heads source size"]]) -> str:
        start = tt.tensor([[self.config.decoder_start_token_id]], device=self.encoder.positions.device)
        logits, ids = self.decoder(start, memories)[0, 0].tolist(), self.config.lang_to_id
        return max(ids, key=lambda code: logits[ids[code]], default="<|en|>")[2:-2]

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        settings.require(model_type="whisper", is_encoder_decoder=True, scale_embedding=False)
        settings.require(encoder_layerdrop=0, decoder_layerdrop=0, apply_spec_augment=False)
        # `transcribe` makes its own prompt. The rest are for augmentation, time stamps and other heads.
        settings.ignore("forced_decoder_ids", "num_hidden_layers", "median_filter_width", "classifier_proj_size")
        settings.ignore("mask_time_prob", "mask_time_length", "mask_time_min_masks", "use_weighted_layer_sum")
        settings.ignore("mask_feature_prob", "mask_feature_length", "mask_feature_min_masks")
        front = settings.file("preprocessor_config.json")
        settings.set(**{key: front.get(key) for key in ("sampling_rate", "n_fft", "hop_length")})
        settings.require(sampling_rate=RATE, n_fft=FRAME, hop_length=HOP)
        words = settings.file("generation_config.json")
        settings.set(**{key: words.get(key) for key in words if key.endswith(("_to_id", "suppress_tokens"))})
        settings.set(eos_token_id=words.get("eos_token_id"), no_timestamps_token_id=words.get("no_timestamps_token_id"))
        return cls(settings.fill(WhisperConfig))
