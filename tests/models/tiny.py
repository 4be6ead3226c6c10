"""Models that are small enough for quick tests, and folders that hold them."""

import json

import typedtensor as tt
from typedtensor import models, nn

LAYERS = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4}
BERT = {"model_type": "bert", "vocab_size": 30, "max_position_embeddings": 12, **LAYERS}
RESNET = {"layer_type": "bottleneck", "depths": [1, 2, 1, 1], "hidden_sizes": [8, 8, 16, 16], "embedding_size": 4}
GPT2 = {"vocab_size": 30, "n_positions": 40, "n_embd": 16, "n_layer": 2, "n_head": 4, "eos_token_id": None}
LLAMA = {"vocab_size": 30, "max_position_embeddings": 40, "num_key_value_heads": 2, "eos_token_id": None, **LAYERS}
VIT = {"image_size": 16, "patch_size": 4, **LAYERS}
WHISPER = {"vocab_size": 30, "d_model": 16, "num_mel_bins": 10, "max_source_positions": 30, "max_target_positions": 12}
WHISPER |= {"encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 20, "decoder_start_token_id": 20}
WHISPER |= {"decoder_layers": 2, "decoder_attention_heads": 4, "decoder_ffn_dim": 24, "eos_token_id": 0}


def scrambled(model):
    """With no parameter left at 0 or 1, where a mistake could hide."""
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.4)
    return model


def bert(kind=models.Bert, **changes):
    return scrambled(kind(models.BertConfig(**BERT | changes)))


def resnet(**changes):
    return models.ResNet(models.ResNetConfig(**RESNET | changes))


def gpt2(**changes):
    return scrambled(models.GPT2(models.GPT2Config(**GPT2 | changes)))


def llama(**changes):
    return scrambled(models.Llama(models.LlamaConfig(**LLAMA | changes)))


def vit(kind=models.ViT, **changes):
    return scrambled(kind(models.ViTConfig(**VIT | changes)))


def whisper(**changes):
    words = {"lang_to_id": {"<|en|>": 21, "<|fr|>": 22}, "task_to_id": {"transcribe": 23, "translate": 24}}
    return scrambled(models.Whisper(models.WhisperConfig(**WHISPER | words | {"no_timestamps_token_id": 25} | changes)))


def publish(folder, model, config):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    tt.save(folder / "model.safetensors", model)
    return folder
