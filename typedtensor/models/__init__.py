"""Published models, from a folder or the Hugging Face hub. Each model's file uses only public names, to be copied."""

# What the models are built on comes first, since they import it from here.
from typedtensor.models._files import load_tokenizer
from typedtensor.models._pretrained import Activation, Pretrained, activation
from typedtensor.models._settings import Settings
from typedtensor.models._tokens import check_tokens

# isort: split
from typedtensor.models._auto import from_pretrained
from typedtensor.models.bert import Bert, BertClassifier, BertConfig
from typedtensor.models.resnet import ResNet, ResNetConfig

__all__ = [
    "Activation",
    "Bert",
    "BertClassifier",
    "BertConfig",
    "Pretrained",
    "ResNet",
    "ResNetConfig",
    "Settings",
    "activation",
    "check_tokens",
    "from_pretrained",
    "load_tokenizer",
]
