"""Chooses the class for a published model."""

from __future__ import annotations

from typing import Any

import typedtensor as tt
from typedtensor.models._files import Files, Source
from typedtensor.models._pretrained import Pretrained
from typedtensor.models.bert import Bert, BertClassifier
from typedtensor.models.gpt2 import GPT2
from typedtensor.models.llama import Llama
from typedtensor.models.resnet import ResNet
from typedtensor.models.vit import ViT, ViTClassifier
from typedtensor.models.whisper import Whisper

# For each model_type: the class that gives its plain output, and the one with a classification head.
_CLASSES: dict[str, tuple[type[Pretrained], type[Pretrained] | None]] = {
    "bert": (Bert, BertClassifier),
    "distilbert": (Bert, BertClassifier),
    "gpt2": (GPT2, None),
    "llama": (Llama, None),
    "resnet": (ResNet, ResNet),
    "vit": (ViT, ViTClassifier),
    "dinov2": (ViT, ViTClassifier),
    "whisper": (Whisper, None),
}
# The endings of transformers' classes that the plain model stands for. A head for pretraining is dropped.
_PLAIN = ("Model", "ForMaskedLM", "ForPreTraining", "ForMaskedImageModeling", "ForCausalLM", "ForConditionalGeneration")


def from_pretrained(
    source: Source,
    *,
    dtype: type[tt.DType] | None = None,
    device: tt.Device | None = None,
    revision: str | None = None,
    **changes: object,
) -> Any:  # Any: only the files say which class it is
    """`Pretrained.from_pretrained` of the class that config.json names, or with `num_labels` of its classifier.

    mypy cannot know which class that is, so in checked code name it: `models.Bert.from_pretrained(source)`.
    """
    files = Files(source, revision)
    config = files.json("config.json") | changes
    kind = config.get("model_type", "resnet" if "architecture" in config else None)  # timm's files have no type
    if not isinstance(kind, str) or kind not in _CLASSES:
        raise tt.FormatError(f"{files.name}: config.json: model_type is {kind!r}, and not one of {', '.join(_CLASSES)}")
    plain, classifier = _CLASSES[kind]
    names = config.get("architectures")
    task = str(names[0]) if isinstance(names, list) and names else "Model"
    classifies = "num_labels" in changes or task.endswith(("ForSequenceClassification", "ForImageClassification"))
    if classifier and classifies:
        chosen = classifier
    elif task.endswith(_PLAIN):
        chosen = plain
    else:
        raise tt.FormatError(
            f"{files.name}: the head of a {task} is not implemented. models.{plain.__name__}.from_pretrained reads the"
            " model without it."
        )
    return chosen.from_pretrained(source, dtype=dtype, device=device, revision=revision, **changes)
