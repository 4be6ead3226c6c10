"""Checkpoints, as safetensors files. docs/checkpoints.md defines the format."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from math import prod
from typing import Any, Literal, TypeAlias, overload

from typedtensor._checkpoints import file_format
from typedtensor._checkpoints.contents import Contents, Model, Optimizers
from typedtensor._checkpoints.files import FilePath, checked_path, expanded
from typedtensor._checkpoints.shards import Shards, opened_shards
from typedtensor._checkpoints.writing import write
from typedtensor._core.deferred import Deferral
from typedtensor._devices import Cpu
from typedtensor._dtypes import DType
from typedtensor._errors import FormatError, ShapeError
from typedtensor._interrupts import between_updates
from typedtensor._ops._checks import flag
from typedtensor._tensor import AnyTensor, Tensor
from typedtensor._types import NoTape
from typedtensor.nn import LoadReport

Convert: TypeAlias = Callable[[dict[str, AnyTensor]], Mapping[str, AnyTensor]] | None


class MismatchError(FormatError, ShapeError):
    """A sound file that belongs to another model. It is a bad file, and what `load_state_dict` raises too."""


def save(path: FilePath, model: Model, optimizer: Optimizers = None) -> None:
    """Write a model's parameters and buffers. With an optimizer, also write all that resuming needs.

    The file is replaced in one move, so a crash or a full disk leaves the old one whole. Several models go in a dict
    or a list, and several optimizers in a list.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.safetensors")
    ...     tt.save(path, nn.Linear(3, 2))
    ...     {name: x.shape for name, x in tt.read_tensors(path).items()}
    {'bias': (2,), 'weight': (2, 3)}
    """
    path = checked_path(path)
    with ExitStack() as pause:
        pause.enter_context(between_updates())
        tensors = Contents("save", model, optimizer).tensors()
        if all(x._variable is None for x in tensors.values()):
            pause.close()  # these cannot change, so training on another thread may go on
        write(path, tensors)


@overload
def load(
    path: FilePath, model: Model, optimizer: Optimizers = None, *, strict: Literal[True] = True, convert: Convert = None
) -> None: ...
@overload
def load(
    path: FilePath, model: Model, optimizer: None = None, *, strict: Literal[False], convert: Convert = None
) -> LoadReport: ...
@overload
def load(
    path: FilePath, model: Model, optimizer: Optimizers = None, *, strict: bool, convert: Convert = None
) -> LoadReport | None: ...
def load(
    path: FilePath, model: Model, optimizer: Optimizers = None, *, strict: bool = True, convert: Convert = None
) -> LoadReport | None:
    """Overwrite a model from a checkpoint, or by name from any safetensors file, index of shards or folder.

    With an optimizer, its state and the random state are restored too. Everything is loaded or nothing is: the
    FormatError lists each tensor that is missing, extra or unfit. With `strict=False`, names that one side lacks and
    wrong shapes are skipped, and the result is a report of them.

    `convert` takes the file's tensors by name and gives them under the model's names. They are read one at a time,
    once it has returned, so it may drop, transpose, split and join them at no cost in memory.

    >>> import pathlib, tempfile
    >>> trained, fresh = nn.Linear(3, 2), nn.Linear(3, 2)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.safetensors")
    ...     tt.save(path, trained)
    ...     tt.load(path, fresh)
    >>> fresh.weight.tolist() == trained.weight.tolist()
    True
    """
    path = expanded(path)
    contents = Contents("load", model, optimizer)
    contents.check_writable()
    if not flag("load", "strict", strict) and contents.resumes:
        raise ValueError("load: a run resumes whole or not at all. With strict=False, leave the optimizer out.")
    if convert is not None and (not callable(convert) or isinstance(convert, type)):
        raise TypeError(f"load: convert must be a function from one dict of tensors to another, not {convert!r}")
    with opened_shards(path) as files:
        if contents.resumes and file_format.RANDOM not in files.names:
            raise MismatchError(f"{files.path}: it holds no optimizer state. Load it without the optimizer.")
        with Deferral() as deferral:
            restore = _prepare(files, deferral, contents, strict, convert)
    files.verify()  # after the matching, whose list says more about a file that has been edited
    report = restore()
    return None if strict else report


def _prepare(
    files: Shards, deferral: Deferral, contents: Contents, strict: bool, convert: Convert
) -> Callable[[], LoadReport]:
    """A function of its own, so that the tensors which nothing needed are gone before the deferral would read them."""
    tensors = {name: files.deferred(name, deferral) for name in files.model_names}
    converted = tensors if convert is None else convert(tensors)
    if not isinstance(converted, Mapping):
        raise TypeError(f"load: convert must give a dict of tensors by name, not {type(converted).__name__}")
    reserved = [name for name in files.names if contents.resumes and name.startswith(file_format.RESERVED)]
    try:
        return contents.prepare({**converted, **{name: files.read(name) for name in reserved}}, strict)
    except FormatError:
        raise
    except ValueError as error:
        raise MismatchError(f"{files.path}: {error}") from None


def read_tensors(path: FilePath) -> dict[str, Tensor[Any, Any, Cpu, NoTape]]:
    """The tensors in a safetensors file, an index of shards or a folder, by name.

    Of a checkpoint it gives the model's tensors alone. `save` has an example.
    """
    with opened_shards(path) as files:
        tensors = {name: files.read(name) for name in files.model_names}
    files.verify()
    return tensors


def stored_dtype(path: FilePath) -> type[DType]:
    """The dtype of most of the floats in a safetensors file, an index of shards or a folder. It reads only headers.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tt.save(pathlib.Path(folder, "model.safetensors"), nn.Linear(3, 2).astype(tt.bfloat16))
    ...     tt.stored_dtype(folder)
    bfloat16
    """
    counts: Counter[type[DType]] = Counter()
    with opened_shards(path) as files:
        for shape, dtype in map(files.spec, files.model_names):
            if dtype.kind == "float":
                counts[dtype] += prod(shape)
    if not counts:
        raise FormatError(f"{files.path}: it holds no floats")
    return counts.most_common(1)[0][0]
