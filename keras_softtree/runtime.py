"""How TensorFlow is set up for the commands and the functions behind them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from keras_softtree.errors import InputError


def require_tensorflow() -> None:
    """Import Keras, and check its backend."""
    import keras

    if keras.backend.backend() != "tensorflow":
        raise InputError(
            f"This needs Keras's TensorFlow backend, not {keras.backend.backend()}. Set "
            "KERAS_BACKEND=tensorflow. The layers and saved models work on every backend."
        )
    grow_gpu_memory()


def grow_gpu_memory() -> None:
    """Have TensorFlow take GPU memory only as it needs it. Call this before it runs anything."""
    import tensorflow as tf

    for gpu in tf.config.list_physical_devices("GPU"):
        with suppress(RuntimeError, ValueError):  # The program has already set it up, or used it.
            tf.config.experimental.set_memory_growth(gpu, True)


def cpu_gains_from_bfloat16() -> bool:
    """Whether training runs on a CPU that has instructions for it. On others, it is slower."""
    import tensorflow as tf

    if tf.config.get_visible_devices("GPU") or os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "0":
        return False
    return (info := Path("/proc/cpuinfo")).exists() and "avx512_bf16" in info.read_text()


@contextmanager
def without_tf32() -> Iterator[None]:
    """Multiply in full float32 inside the block.

    Recent GPUs round the inputs of products to ten bits by default. That sends rows near a
    threshold down the other branch, and fails an export's check. Training steps tolerate it.
    """
    import tensorflow as tf

    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)
