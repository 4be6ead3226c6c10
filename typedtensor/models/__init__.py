"""Published models, from a folder or the Hugging Face hub. Each model's file uses only public names, to be copied."""

# What the models are built on comes first, since they import it from here.
from typedtensor.models._activation import Activation, ActivationName
from typedtensor.models._causal import Cache, Causal
from typedtensor.models._files import load_tokenizer
from typedtensor.models._generation import LanguageModel, generate, stream
from typedtensor.models._pretrained import Pretrained
from typedtensor.models._settings import Settings
from typedtensor.models._tokens import check_tokens

# isort: split
from typedtensor.models._auto import from_pretrained
from typedtensor.models.bert import Bert, BertClassifier, BertConfig
from typedtensor.models.gpt2 import GPT2, GPT2Config
from typedtensor.models.llama import Llama, LlamaConfig
from typedtensor.models.resnet import ResNet, ResNetConfig
from typedtensor.models.vit import ViT, ViTClassifier, ViTConfig
from typedtensor.models.whisper import Whisper, WhisperConfig

__all__ = [
    "GPT2",
    "Activation",
    "ActivationName",
    "Bert",
    "BertClassifier",
    "BertConfig",
    "Cache",
    "Causal",
    "GPT2Config",
    "LanguageModel",
    "Llama",
    "LlamaConfig",
    "Pretrained",
    "ResNet",
    "ResNetConfig",
    "Settings",
    "ViT",
    "ViTClassifier",
    "ViTConfig",
    "Whisper",
    "WhisperConfig",
    "check_tokens",
    "from_pretrained",
    "generate",
    "load_tokenizer",
    "stream",
]
