"""The mistakes that typedtensor reports. mypy words the first four alike, under the code of the same name."""


class ShapeError(ValueError):
    """Shapes or sizes that do not fit together."""


class DTypeError(TypeError):
    """A dtype that an op does not take, or two dtypes that meet."""


class DeviceError(RuntimeError):
    """Two devices that meet, or a device that is not there."""


class TapeError(RuntimeError):
    """A gradient that does not exist, or one that would be lost."""


class FormatError(ValueError):
    """A file that is damaged, ambiguous or not what it should be."""


class LinAlgError(ValueError):
    """A matrix that is singular, not positive definite or not finite, where it must not be."""


class CompileError(RuntimeError):
    """Something that a function under `tt.compile` cannot do, such as reading a tensor's values."""


class MissingKernel(DeviceError):
    """There is no compiler, and the cache lacks a kernel. Whoever meets it does the work in another way."""


class ExportError(RuntimeError):
    """Something that `tt.export_onnx` cannot put in a file, such as a Python loop over a dynamic dim."""
