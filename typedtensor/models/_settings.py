"""Reads config.json, so that each of its keys is used, known to be harmless, or refused."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from math import isfinite
from types import UnionType
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from typedtensor import FormatError
from typedtensor.models._files import Files

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Config = TypeVar("Config", bound="DataclassInstance")

# What transformers writes for any model, and no result depends on: records, the form of its outputs, how it first
# draws weights, and defaults for sampling, which `generate` takes as arguments.
_HARMLESS = """
    architectures dtype torch_dtype finetuning_task task_specific_params problem_type tokenizer_class prefix id2label
    label2id labels num_labels initializer_range init_std gradient_checkpointing use_cache output_past
    output_attentions output_hidden_states output_scores return_dict return_dict_in_generate torchscript use_bfloat16
    chunk_size_feed_forward transformers.js_config bos_token_id eos_token_id eos_token_ids pad_token_id sep_token_id
    decoder_start_token_id max_length min_length do_sample early_stopping num_beams num_beam_groups diversity_penalty
    temperature top_k top_p typical_p repetition_penalty length_penalty no_repeat_ngram_size num_return_sequences
    encoder_no_repeat_ngram_size remove_invalid_values tf_legacy_loss
""".split()  # noqa: SIM905  # a list would take a line for each
# What any model's file may spell out, and must leave as it is.
_USUAL: dict[str, object] = {
    "is_decoder": False,
    "is_encoder_decoder": False,
    "add_cross_attention": False,
    "tie_encoder_decoder": False,
    "tie_word_embeddings": True,
    "pruned_heads": {},
}


class Settings:
    """A model's config.json with the caller's changes, as `Pretrained.from_settings` is given it."""

    def __init__(self, files: Files, changes: Mapping[str, object]) -> None:
        self._files, self._changes = files, dict(changes)
        self._values: dict[str, Any] = files.json("config.json") | self._changes
        self._used: set[str] = set()
        self._ignored = set(_HARMLESS)
        labels = self._values.get("id2label")
        if isinstance(labels, dict):
            self.set(num_labels=len(labels))
            if len(labels) == self._values["num_labels"]:  # or they name the classes of another head
                self.set(labels=[labels.get(str(number)) for number in range(len(labels))])

    def get(self, key: str, default: Any = None) -> Any:  # Any: JSON
        """A key's value, or the default if it is absent or null."""
        self._used.add(key)
        return default if self._values.get(key) is None else self._values[key]

    def file(self, name: str) -> dict[str, Any]:
        """Another JSON file of the model, which is empty if there is none."""
        return self._files.json(name, optional=True)

    def set(self, **values: object) -> None:
        """Give keys these values, except for None and for the keys that the caller has changed."""
        self._values |= {key: x for key, x in values.items() if x is not None and key not in self._changes}

    def default(self, **values: object) -> None:
        """Give keys these values if they are absent or null."""
        self._values |= {key: x for key, x in values.items() if self._values.get(key) is None}

    def unpack(self, key: str) -> None:
        """Treat what is in this key's object as keys of the file, each of which must be used in its turn."""
        inner = self.get(key, {})
        if not isinstance(inner, dict):
            raise self.error(f"{key} is {inner!r:.80}, and must be an object")
        self.set(**inner)

    def choice(self, key: str, *allowed: object) -> Any:  # Any: one of `allowed`
        """A key's value, which must be one of these. The first is the default."""
        value = self.get(key, allowed[0])
        if value not in allowed:
            raise self.error(f"{key} is {value!r}, and only {' or '.join(map(repr, allowed))} is implemented")
        return value

    def require(self, **values: object) -> None:
        """Refuse each of these keys if it has another value."""
        for key, value in values.items():
            self.choice(key, value)

    def ignore(self, *keys: str) -> None:
        """Declare that no result depends on these keys."""
        self._ignored.update(keys)

    def error(self, problem: str) -> FormatError:
        """An error to raise, which names the file."""
        return FormatError(f"{self._files.name}: config.json: {problem}")

    def fill(self, config: type[Config]) -> Config:
        """A dataclass with the keys that are named as its fields. It comes last: any key left over is refused."""
        hints, given = get_type_hints(config), {}
        for name in (field.name for field in dataclasses.fields(config)):
            self._used.add(name)
            if name not in self._values or (self._values[name] is None and not _fits(None, hints[name])):
                continue
            given[name] = value = self._values[name]
            if not _fits(value, hints[name]):
                raise self.error(f"{name} is {value!r:.80}, and must be {_describe(hints[name])}")
        self.require(**{key: value for key, value in _USUAL.items() if key not in self._used | self._ignored})
        if unused := [key for key, x in self._changes.items() if key not in self._used and x is not None]:
            raise TypeError(f"from_pretrained: {config.__name__} has no setting {unused[0]!r}")
        for key, value in self._values.items():
            is_record = key.startswith("_") or key.endswith("_version")
            if value is not None and not is_record and key not in self._used | self._ignored:
                raise self.error(
                    f"{key} is {value!r:.80}, and that option is not implemented. If it has no effect on the model,"
                    f" pass {key}=None."
                )
        try:
            filled = config(**given)
        except ValueError as error:
            raise self.error(str(error)) from None
        if (names := len(given.get("labels", ()))) not in (0, getattr(filled, "num_labels", names)):
            raise self.error(f"there are {names} labels, so pass num_labels={names}")
        return filled


def _fits(value: object, hint: Any) -> bool:  # Any: an annotation
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if origin is dict:
        return isinstance(value, dict) and all(_fits(each, parts[1]) for each in value.values())
    if origin is not None:
        return isinstance(value, list | tuple) and all(_fits(each, parts[0]) for each in value)
    if hint is float:
        return isinstance(value, int | float) and not isinstance(value, bool) and isfinite(value)
    if hint is int:
        return isinstance(value, int) and not isinstance(value, bool) and value >= 0
    return isinstance(value, hint)


def _describe(hint: Any) -> str:  # Any: an annotation
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return " or ".join(map(_describe, parts))
    if origin is Literal:
        return " or ".join(map(repr, parts))
    if origin is not None:
        return f"{'an object' if origin is dict else 'a list'} with items that are each {_describe(parts[-1])}"
    words = {int: "a whole number from 0", float: "a number", bool: "true or false", str: "text", type(None): "null"}
    return words.get(hint, str(hint))
