"""What an optimizer keeps for one parameter."""

from collections.abc import Sequence

from typedtensor._core.primitive import Value
from typedtensor._core.tensor import Data, buffer_of, new_tensor
from typedtensor._dtypes import computed_as, int64
from typedtensor._kernels.buffer import Buffer
from typedtensor._kernels.formulas import COPY, WHERE
from typedtensor._ops.creation import zeros
from typedtensor._ops.mutable import buffer
from typedtensor._tensor import AnyTensor
from typedtensor.optim._matrix_rules import MatrixRule
from typedtensor.optim._update import Update, Write, count_formula, update_formula


class Slot:
    """A parameter and its state. The state is made here and from then on only overwritten, as `tt.compile` needs."""

    def __init__(self, parameter: AnyTensor, lr_scale: float, own_decay: float | None, update: Update) -> None:
        self.parameter = parameter
        self.lr_scale = lr_scale
        self.own_decay = own_decay
        self.use(update)
        dtype, device = computed_as(parameter.dtype), parameter.device
        zero: AnyTensor = zeros((), dtype=dtype, device=device).broadcast_to(parameter.shape)
        self.state: list[AnyTensor] = [
            buffer(parameter.detach().astype(dtype) if name == "master" else zero) for name in update.state
        ]
        shapes = update.rule.shapes(parameter.shape) if isinstance(update.rule, MatrixRule) else {}
        self.matrix_state: dict[str, AnyTensor] = {
            name: buffer(zeros(shape, dtype=dtype, device=device)) for name, shape in shapes.items()
        }
        # Only the device knows whether a step was skipped, so then it does the counting.
        self.steps = 0
        self.device_steps: AnyTensor | None = buffer(zeros((), dtype=int64, device=device)) if update.may_skip else None

    def use(self, update: Update) -> None:
        self.update = update if self.own_decay is None else update._replace(decays=self.own_decay > 0)
        self.formula = update_formula(self.update)
        self.built_for: object = None  # the layout of the last gradient, whose kernel exists

    def transformed(self, rule: MatrixRule, grad: Data) -> tuple[Buffer, list[Data]]:
        """The direction, and the new `matrix_state`. Nothing has changed yet."""
        device, dtype = self.parameter._device, computed_as(self.parameter.dtype)
        given, weight = (new_tensor(x, device).astype(dtype) for x in (grad, self.parameter._data))
        if self.update.repair_gradients:
            given = given.masked_fill(~given.isfinite(), 0)
        if self.update.repair_weights:
            weight = weight.masked_fill(~weight.isfinite(), 0)
        state = dict(self.matrix_state)
        return buffer_of("step", rule.transform(given, weight, state)._data), [x._data for x in state.values()]

    def write_matrix_state(self, values: Sequence[Data], skip: Data | None, write: Write) -> None:
        for x, new in zip(self.matrix_state.values(), values, strict=True):
            formula, operands = (COPY, (new,)) if skip is None else (WHERE.value, (x._data, new, skip))
            write(x._device, formula, operands, (x._data,))

    def write(self, grad: Data, numbers: Sequence[Value], skip: Data | None, write: Write) -> None:
        """Update the parameter and its state. `numbers` are the two rates, and the factors that the host knows."""
        outputs = [self.parameter._data]
        for x in self.state:
            outputs.append(x._data)
        if skip is not None:
            numbers = (*numbers, *self._count_on_device(skip, write), skip)
        write(self.parameter._device, self.formula, (grad, *outputs, *numbers), outputs)

    def _count_on_device(self, skip: Data, write: Write) -> list[Data]:
        """Count a step unless it is skipped, and give the rule's factors for it."""
        assert self.device_steps is not None
        device, dtype = self.parameter._device, computed_as(self.parameter.dtype)
        formula, steps = count_formula(self.update.rule, dtype), self.device_steps._data
        factors = [zeros((), dtype=dtype, device=device)._data for _ in formula.results[1:]]
        write(device, formula, (steps, skip), (steps, *factors))
        return factors
