"""Finds a published model's files, in a folder or on the Hugging Face hub."""

from __future__ import annotations

import importlib
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typedtensor import FormatError

if TYPE_CHECKING:
    from tokenizers import Tokenizer

Source = str | os.PathLike[str]
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"


def _need(package: str) -> None:
    try:
        importlib.import_module(package)
    except ImportError as error:
        raise ImportError(f"this needs the {package} package: pip install 'typedtensor[models]'") from error


class Files:
    """A folder is never completed from the hub. The hub's files are fetched one at a time, and cached."""

    def __init__(self, source: Source, revision: str | None = None) -> None:
        self.name, self.revision = os.fspath(source), revision
        folder = Path(source).expanduser()
        self.folder = folder if folder.is_dir() else None
        if self.folder and revision is not None:
            raise ValueError(f"{self.name} is a folder, and only the hub has revisions")
        if folder.is_file():
            raise NotADirectoryError(f"{self.name} is a file. Give the folder that holds config.json and the weights.")
        if not self.folder and (not isinstance(source, str) or source.startswith((".", "/", "~"))):
            raise FileNotFoundError(f"there is no folder {self.name}")

    def find(self, name: str) -> Path | None:
        if self.folder:
            return self.folder / name if (self.folder / name).is_file() else None
        _need("huggingface_hub")
        from huggingface_hub import _CACHED_NO_EXIST, errors, hf_hub_download, try_to_load_from_cache

        try:
            return Path(hf_hub_download(self.name, name, revision=self.revision))
        except errors.LocalEntryNotFoundError as error:
            # A mirror's 404 comes this way too. But a file that is only out of reach may well exist, and going on
            # without it would give another model.
            is_404 = isinstance(error.__cause__, errors.HfHubHTTPError) and error.__cause__.response.status_code == 404
            if is_404 or try_to_load_from_cache(self.name, name, revision=self.revision) is _CACHED_NO_EXIST:
                return None
            cause: Exception = error
        except errors.EntryNotFoundError:
            return None
        except (OSError, ValueError) as error:
            cause = error
        raise FileNotFoundError(f"{self.name} is no folder, and the hub did not give its {name}: {cause}") from cause

    def get(self, name: str) -> Path:
        if path := self.find(name):
            return path
        raise FileNotFoundError(f"{self.name} has no {name}" + ("" if self.folder else " on the hub, and is no folder"))

    def json(self, name: str, *, optional: bool = False) -> dict[str, Any]:
        path = self.find(name) if optional else self.get(name)
        try:
            content = json.loads(path.read_bytes()) if path else {}
        except (ValueError, RecursionError) as error:
            raise FormatError(f"{self.name}: {name} is not JSON: {error}") from None
        if not isinstance(content, dict):
            raise FormatError(f"{self.name}: {name} should hold an object, and holds a {type(content).__name__}")
        return content

    def weights(self) -> Path:
        """The one file, or the index with all of its shards beside it."""
        if path := self.find(WEIGHTS):
            return path
        if not (index := self.find(INDEX)):
            raise FileNotFoundError(
                f"{self.name} has neither {WEIGHTS} nor {INDEX}. A pytorch_model.bin is a pickle, and is never loaded:"
                " convert it with transformers' save_pretrained."
            )
        shards = self.json(INDEX).get("weight_map")
        if not self.folder and isinstance(shards, dict):  # the reader reports a bad index
            for shard in sorted(set(map(str, shards.values()))):
                self.get(shard)
        return index


def load_tokenizer(source: Source, *, revision: str | None = None) -> Tokenizer:
    """A model's `tokenizers.Tokenizer`, from tokenizer.json or a BERT's vocab.txt. It neither pads nor truncates."""
    _need("tokenizers")
    from tokenizers import Tokenizer
    from tokenizers.implementations.bert_wordpiece import BertWordPieceTokenizer

    files = Files(source, revision)
    path = files.find("tokenizer.json") or files.find("vocab.txt")
    if not path:
        raise FileNotFoundError(f"{files.name} has no tokenizer.json")
    options = files.json("tokenizer_config.json", optional=True) if path.suffix == ".txt" else None
    try:
        if options is None:
            tokenizer = Tokenizer.from_file(str(path))
        else:
            pieces = BertWordPieceTokenizer(
                str(path),
                lowercase=options.get("do_lower_case", True),
                strip_accents=options.get("strip_accents"),
                handle_chinese_chars=options.get("tokenize_chinese_chars", True),
            )
            tokenizer = Tokenizer.from_str(pieces.to_str())
    except Exception as error:  # the library raises nothing narrower
        raise FormatError(f"{files.name}: {path.name} is not a tokenizer: {error}") from None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer
