"""What an export computes: a Keras model as a function from named inputs to named outputs."""

from typing import Any

import tensorflow as tf

from keras_softtree.data.schema import INPUTS
from keras_softtree.layers import ClassTree
from keras_softtree.layers.tensors import keep_nan
from keras_softtree.models.loaded import LoadedModel


class Endpoint:
    def __init__(self, loaded: LoadedModel, scores_only: bool = False) -> None:
        self.loaded, self._scores_only = loaded, scores_only
        self.specs = {
            name: tf.TensorSpec(x.shape, x.dtype, name) for name, x in loaded.inputs.items()
        }

    def __call__(self, inputs: dict[str, Any]) -> dict[str, Any]:
        (result, calls), schema = self.loaded.forward(inputs), self.loaded.schema
        if self.loaded.class_names is not None:
            outputs = {"probabilities": self.loaded.link(result)}
        elif isinstance(result, dict):
            outputs = dict(result)
        elif isinstance(result, list | tuple):
            names = getattr(self.loaded.model, "output_names", None)
            outputs = dict(
                zip(names or [f"value_{i}" for i in range(len(result))], result, strict=True)
            )
        elif schema and schema.origin:  # TFLite has no float64, so it needs the second.
            outputs = {"value": result + tf.constant(schema.origin), "value_from_origin": result}
        else:
            outputs = {"value": result}
        if calls and "leaf_index" in calls[-1].tree.view_specs() and not self._scores_only:
            outputs["leaf"] = calls[-1].tree.leaf_index(calls[-1].inputs)
        if self.loaded.class_names is not None and not self._scores_only:
            last = calls[-1] if calls and calls[-1].outputs is result else None
            if last and last.hard and isinstance(last.tree, ClassTree):  # No need to search.
                outputs["class_index"] = tf.gather(last.tree.groups.classes, outputs["leaf"])
            else:  # A float argmax is not a TFLite builtin.
                scores = outputs["probabilities"]
                scores = schema.class_scores(scores) if schema else scores
                outputs["class_index"] = tf.math.top_k(scores).indices[..., 0]
        return outputs

    def keeping_nan(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """A runtime's ReLU may turn NaN into a number, so the scores get it from the inputs."""
        return {
            name: keep_nan(values, inputs[INPUTS]) if values.dtype.is_floating else values
            for name, values in self(inputs).items()
        }
