"""The base of the published models: builds one from its settings, and gives it its weights."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

import typedtensor as tt
from typedtensor import Tensor, nn
from typedtensor.models._files import Files, Source
from typedtensor.models._settings import Settings


class Pretrained(nn.Module):
    """A model that can be read from published files.

    A subclass defines `from_settings`. `RENAMES` turns the file's names into its own: each regular expression is
    replaced in turn, and None drops the tensor. `HEAD` names the layers that `num_labels` may draw afresh.
    """

    RENAMES: ClassVar[Mapping[str, str | None]] = {}
    HEAD: ClassVar[Sequence[str]] = ()

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """The model that a config.json describes, without its weights."""
        raise NotImplementedError(f"{cls.__name__} must define from_settings")

    @classmethod
    def from_pretrained(
        cls,
        source: Source,
        *,
        dtype: type[tt.DType] | None = None,
        device: tt.Device | None = None,
        revision: str | None = None,
        **changes: object,
    ) -> Self:
        """The model in a folder, or with this name on the Hugging Face hub. By default it has its file's dtype.

        `changes` replace keys of config.json. With `num_labels`, a classifier gets a new head unless it has one of
        that size. An option that is not implemented, or a tensor that is missing or left over, is a `FormatError`.
        """
        files = Files(source, revision)
        settings = Settings(files, changes)
        with nn.deferred_init():
            model = cls.from_settings(settings)  # first, so that no weights are fetched for a model that is refused
            weights = files.weights()
            model = model.astype(dtype or tt.stored_dtype(weights))
            if device is not None:
                model = model.to(device)

            def convert(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
                ours = model.convert(tensors)
                return ours | _new_head(model, ours, settings, files.name, is_wanted="num_labels" in changes)

            tt.load(weights, model, convert=convert)
        return model

    def convert(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """The file's tensors under this model's names. Extend it where layouts differ too."""
        converted: dict[str, Tensor] = {}
        for theirs, tensor in tensors.items():
            if (ours := _renamed(theirs, self.RENAMES)) in converted:
                raise tt.FormatError(f"the weights hold {ours} twice, once as {theirs}")
            if ours is not None:
                converted[ours] = tensor
        return converted


def _renamed(name: str, renames: Mapping[str, str | None]) -> str | None:
    for pattern, replacement in renames.items():
        if replacement is not None:
            name = re.sub(pattern, replacement, name)
        elif re.search(pattern, name):
            return None
    return name


def _new_head(
    model: Pretrained, tensors: Mapping[str, Tensor], settings: Settings, source: str, is_wanted: bool
) -> dict[str, Tensor]:
    """Fresh values for the parts of the head that the file cannot give."""
    # A head for tokens or spans has the name and may have the shape of one for whole texts.
    tasks = [name for name in settings.get("architectures", []) if "For" in str(name)]
    is_for_another_task = bool(tasks) and not re.search("For(Sequence|Image)Classification", str(tasks))
    fresh: dict[str, Tensor] = {}
    for name, x in model.named_parameters():
        layer = name.partition(".")[0]
        if layer not in model.HEAD:
            continue
        if name not in tensors or tensors[name].shape != x.shape or (is_for_another_task and layer == model.HEAD[-1]):
            if not is_wanted:
                raise tt.FormatError(
                    f"{source} has no trained head that fits {type(model).__name__}. Pass num_labels for a new one."
                )
            fresh[name] = tt.randn(x.shape) * 0.02 if x.ndim > 1 else tt.zeros(x.shape)
    return fresh
