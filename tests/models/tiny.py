"""Models that are small enough for quick tests, and folders that hold them."""

import json

import typedtensor as tt
from typedtensor import models, nn

LAYERS = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4}
BERT = {"model_type": "bert", "vocab_size": 30, "max_position_embeddings": 12, **LAYERS}
RESNET = {"layer_type": "bottleneck", "depths": [1, 2, 1, 1], "hidden_sizes": [8, 8, 16, 16], "embedding_size": 4}


def scrambled(model):
    """With no parameter left at 0 or 1, where a mistake could hide."""
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.4)
    return model


def bert(kind=models.Bert, **changes):
    return scrambled(kind(models.BertConfig(**BERT | changes)))


def resnet(**changes):
    return models.ResNet(models.ResNetConfig(**RESNET | changes))


def publish(folder, model, config):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    tt.save(folder / "model.safetensors", model)
    return folder
