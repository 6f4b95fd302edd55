"""The optimizer of the fast backbone. Keras's own `Muon` leaves convolutions to AdamW."""

import math
from typing import Any

import keras
from keras import ops

_MOMENTUM = 0.8
_RATE_FACTOR = 6.0
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class ConvolutionMuon(keras.optimizers.AdamW):
    """Muon (Jordan et al., 2024) for the kernels of convolutions, and AdamW for all else.

    A step changes each kernel by a nearly orthogonal matrix, so rare directions learn as fast as
    common ones. Batch norm makes a kernel's size irrelevant, so each step resets that.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._nesterov = keras.optimizers.SGD(1.0, _MOMENTUM, nesterov=True, name="nesterov")

    @property
    def variables(self) -> list[keras.Variable]:
        return [*super().variables, *self._nesterov.variables]

    def build(self, variables: list[keras.Variable]) -> None:
        super().build(variables)
        self._nesterov.build([variable for variable in variables if len(variable.shape) == 4])

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if len(variable.shape) != 4:
            super().update_step(gradient, variable, learning_rate)
            return
        filters = variable.shape[-1]
        start = math.sqrt(filters) * _unit(variable)
        self.assign(variable, ops.zeros_like(start))
        self._nesterov.update_step(gradient, variable, 1.0)  # From zero, that leaves its step.
        step = ops.reshape(orthogonalised(ops.reshape(variable, (-1, filters))), variable.shape)
        self.assign(variable, start + _RATE_FACTOR * learning_rate * step)


def orthogonalised(matrix: Any) -> Any:
    """Push the singular values towards 1, by three steps of a Newton-Schulz iteration."""
    a, b, c = _NEWTON_SCHULZ
    matrix = _unit(matrix)
    for _ in range(3):
        gram = ops.matmul(ops.transpose(matrix), matrix)
        matrix = a * matrix + ops.matmul(matrix, b * gram + c * ops.matmul(gram, gram))
    return matrix


def _unit(values: Any) -> Any:
    return values * ops.rsqrt(ops.sum(ops.square(values)) + 1e-20)
