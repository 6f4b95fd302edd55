"""Hard trees that ask one question on each level, so that a leaf's number is the answers."""

from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_softtree.layers.gathering import gather
from keras_softtree.layers.tensors import Shape, Tensor, is_present


class Oblivious(NamedTuple):
    """Trees as arrays. A level's question is whether `low < cell <= high`, in its column."""

    columns: np.ndarray
    """`(trees, depth)`."""
    bounds: np.ndarray
    """`(trees, depth, 2)`: `low` and `high`."""
    values: np.ndarray
    """`(trees, leaves, outputs)`. The first level's answer is the highest bit of a leaf."""
    offset: np.ndarray
    """`(outputs,)`, which the leaves are added to."""
    fills: np.ndarray
    """For each of the table's columns, the number that a missing cell counts as."""


@keras.saving.register_keras_serializable(package="keras_softtree")
class ObliviousTrees(keras.Layer):
    """Maps `(batch, columns)`, with NaN for missing cells, to the sum of the leaves reached.

    Args:
        sizes: The counts of `trees`, their `depth`, distinct `questions`, `columns` and `outputs`.
    """

    def __init__(self, sizes: dict[str, int], **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.sizes = dict(sizes)
        # TensorFlow keeps int32 variables on the CPU, where XLA on a GPU cannot read them.
        self.supports_jit = keras.backend.backend() != "tensorflow"

        def table(name: str, dtype: str, *shape: int) -> Any:
            return self.add_weight(shape, "zeros", dtype, trainable=False, name=name)

        trees, depth, questions = sizes["trees"], sizes["depth"], sizes["questions"]
        self.fills = table("fills", "float32", sizes["columns"])
        self.column = table("column", "int32", questions)
        self.low = table("low", "float32", questions, 1)
        self.high = table("high", "float32", questions, 1)
        self.asked = table("asked", "int32", depth, trees)
        # Each tree has its own scale, or quantizing the values would round the late ones to zero.
        self.values = table("values", "float32", trees * 2**depth, sizes["outputs"])
        self.scales = table("scales", "float32", trees, 1, sizes["outputs"])
        self.offset = table("offset", "float32", sizes["outputs"])
        self.built = True

    @classmethod
    def of(cls, trees: Oblivious, **kwargs: Any) -> "ObliviousTrees":
        (count, depth), outputs = trees.columns.shape, trees.values.shape[-1]
        listed = np.c_[trees.columns.ravel(), trees.bounds.reshape(-1, 2)]
        questions, asked = np.unique(listed, axis=0, return_inverse=True)
        sizes = {"trees": count, "depth": depth, "questions": len(questions), "outputs": outputs}
        layer = cls(sizes | {"columns": len(trees.fills)}, **kwargs)
        layer.fills.assign(trees.fills.astype(np.float32))
        layer.column.assign(questions[:, 0].astype(np.int32))
        layer.low.assign(questions[:, 1:2].astype(np.float32))
        layer.high.assign(questions[:, 2:].astype(np.float32))
        layer.asked.assign(asked.reshape(count, depth).T.astype(np.int32))
        scales = np.abs(trees.values).max(axis=1, keepdims=True)
        values = trees.values / np.where(scales > 0, scales, 1)
        layer.values.assign(values.reshape(-1, outputs).astype(np.float32))
        layer.scales.assign(scales.astype(np.float32))
        layer.offset.assign(trees.offset.astype(np.float32))
        return layer

    def call(self, inputs: Tensor) -> Tensor:
        # With the batch last, all gathers but the final one copy whole rows.
        filled = ops.where(is_present(inputs), inputs, ops.convert_to_tensor(self.fills))
        cells = gather(ops.transpose(filled), ops.convert_to_tensor(self.column))
        answers = ops.cast(ops.logical_and(cells > self.low, cells <= self.high), "int32")
        place = ops.expand_dims(ops.arange(self.sizes["trees"], dtype="int32"), 1)
        for level in range(self.sizes["depth"]):
            place = place + place + gather(answers, self.asked[level])
        leaves = gather(ops.convert_to_tensor(self.values), place)
        return ops.sum(leaves * self.scales, axis=0) + self.offset

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.sizes["outputs"])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "sizes": self.sizes}
