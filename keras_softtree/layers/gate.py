"""The gates of a tree."""

from typing import Any

import keras
from keras import ops

from keras_softtree.defaults import DROP_MODES
from keras_softtree.errors import check_choice, check_integer, check_number
from keras_softtree.layers.initializers import GATE_STREAM, own_stream, scaled
from keras_softtree.layers.tensors import Shape, Tensor, as_dense, feature_count


@keras.saving.register_keras_serializable(package="keras_softtree")
class DropConnectGate(keras.Layer):
    """Many sigmoid gates in one matrix product: `sigmoid((x @ kernel + bias) / temperature)`.

    Maps `(batch, ..., features)` to `(batch, ..., num_gates)` probabilities of going left.

    Args:
        num_gates: Number of gates.
        keep_probability: In training, the chance that a weight is kept, in (0, 1]. Kept weights
            are divided by it. One mask is drawn for each call, and biases are never dropped.
        drop_mode: `"dropconnect"` masks each weight by itself. `"dropout"` masks input
            features, the same ones for every gate.
        temperature: Below 1, the gates are sharper.
        kernel_initializer: For the `(features, num_gates)` kernel.
        bias_initializer: For the biases.
        kernel_regularizer: For the kernel. The biases have none.
        seed: Makes the initial weights and the masks repeatable.

    >>> DropConnectGate(3)(keras.ops.ones((2, 5))).shape == (2, 3)
    True
    """

    initial_scale: Any = None
    """Factors for the first kernel, which a forest sets."""

    def __init__(
        self,
        num_gates: int,
        keep_probability: float = 1.0,
        drop_mode: str = "dropconnect",
        *,
        temperature: float = 1.0,
        kernel_initializer: Any = "lecun_normal",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_gates = check_integer("num_gates", num_gates, 1)
        self.keep_probability = check_number("keep_probability", keep_probability, 0, 1, "(]")
        self.drop_mode = check_choice("drop_mode", drop_mode, DROP_MODES)
        self.temperature = check_number("temperature", temperature, 0, ends="()")
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.bias_initializer = keras.initializers.get(bias_initializer)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self.seed = seed
        if self.keep_probability < 1:
            self.seed_generator = keras.random.SeedGenerator(seed)
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        self.kernel = self.add_weight(
            name="kernel",
            shape=(feature_count(self, input_shape), self.num_gates),
            initializer=scaled(
                own_stream(self.kernel_initializer, self.seed, GATE_STREAM), self.initial_scale
            ),
            regularizer=self.kernel_regularizer,
        )
        self.bias = self.add_weight(
            name="bias", shape=(self.num_gates,), initializer=self.bias_initializer
        )

    def call(self, inputs: Tensor, training: bool | None = False, logits: bool = False) -> Tensor:
        """Return the probabilities or, with `logits=True`, the values before the sigmoid."""
        kernel, bias = self.weights_for(training)
        values = ops.add(ops.matmul(as_dense(inputs, self.compute_dtype), kernel), bias)
        return values if logits else ops.sigmoid(values)

    def weights_for(self, training: bool | None) -> tuple[Tensor, Tensor]:
        """The kernel and bias that give the logits: masked in training, over the temperature."""
        kernel, bias = (ops.cast(w, self.compute_dtype) for w in (self.kernel, self.bias))
        if training and self.keep_probability < 1:
            # With no `noise_shape`, PyTorch would ignore the seed generator.
            columns = 1 if self.drop_mode == "dropout" else self.num_gates
            kernel = keras.random.dropout(
                kernel,
                rate=1 - self.keep_probability,
                noise_shape=(kernel.shape[0], columns),
                seed=self.seed_generator,
            )
        if self.temperature == 1:
            return kernel, bias
        return kernel / self.temperature, bias / self.temperature

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.num_gates)

    def save_own_variables(self, store: Any) -> None:
        # Keras leaves out the random state, so a reloaded model would draw its masks again.
        super().save_own_variables(store)
        if self.built and self.keep_probability < 1:
            store["seed_state"] = self.seed_generator.state

    def load_own_variables(self, store: Any) -> None:
        stored = {name: store[name] for name in list(store.keys())}
        seed_state = stored.pop("seed_state", None)
        super().load_own_variables(stored)
        if seed_state is not None and self.keep_probability < 1:
            self.seed_generator.state.assign(seed_state)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_gates": self.num_gates,
            "keep_probability": self.keep_probability,
            "drop_mode": self.drop_mode,
            "temperature": self.temperature,
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
            "bias_initializer": keras.initializers.serialize(self.bias_initializer),
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
            "seed": self.seed,
        }
