"""Checkpoints, as safetensors files. docs/checkpoints.md defines the format."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

from typedtensor._checkpoints import file_format
from typedtensor._checkpoints.contents import Contents, Model, Optimizers
from typedtensor._checkpoints.files import FilePath, checked_path, opened
from typedtensor._checkpoints.writing import write
from typedtensor._devices import Cpu
from typedtensor._errors import FormatError, ShapeError
from typedtensor._interrupts import between_updates
from typedtensor._ops.interop import from_stored
from typedtensor._tensor import Tensor
from typedtensor._types import NoTape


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


def load(path: FilePath, model: Model, optimizer: Optimizers = None) -> None:
    """Overwrite a model from a checkpoint, or by name from any safetensors file.

    With an optimizer, its state and the random state are restored too. Everything is loaded or nothing is: the
    FormatError lists each tensor that is missing, extra or unfit.

    >>> import pathlib, tempfile
    >>> trained, fresh = nn.Linear(3, 2), nn.Linear(3, 2)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.safetensors")
    ...     tt.save(path, trained)
    ...     tt.load(path, fresh)
    >>> fresh.weight.tolist() == trained.weight.tolist()
    True
    """
    path = checked_path(path)
    contents = Contents("load", model, optimizer)
    contents.check_writable()
    with opened(path) as file:
        file_format.check_version(file)
        if contents.resumes and file_format.RANDOM not in file.names:
            raise MismatchError(f"{file.path}: it holds no optimizer state. Load it without the optimizer.")
        names = [name for name in file.names if contents.resumes or not name.startswith(file_format.RESERVED)]
        stored = {name: file.read(name) for name in names}
    try:
        restore = contents.prepare({name: from_stored(*stored[name], Cpu()) for name in names})
    except ValueError as error:
        raise MismatchError(f"{file.path}: {error}") from None
    # After the matching, whose list says more about a file that has been edited.
    file_format.verify(file, {name: array for name, (array, _) in stored.items()})
    restore()


def read_tensors(path: FilePath) -> dict[str, Tensor[Any, Any, Cpu, NoTape]]:
    """The tensors in a safetensors file by name, to rename or rearrange for `load_state_dict`.

    Of a checkpoint it gives the model's tensors alone. `save` has an example.
    """
    with opened(path) as file:
        file_format.check_version(file)
        stored = {name: file.read(name) for name in file.names if not name.startswith(file_format.RESERVED)}
    file_format.verify(file, {name: array for name, (array, _) in stored.items()})
    return {name: from_stored(array, dtype, Cpu()) for name, (array, dtype) in stored.items()}
