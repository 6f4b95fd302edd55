"""Optional dependencies, and the message for a missing one."""

from importlib.util import find_spec

from keras_softtree.errors import InputError

# For each extra in pyproject.toml: what it is for, and the modules that it brings.
EXTRAS = {
    "xgboost": ("The XGBoost head", ("xgboost",)),
    "hub": ("A pretrained backbone", ("keras_hub", "huggingface_hub", "safetensors")),
    "onnx": ("The ONNX format", ("onnx", "onnxruntime", "tf2onnx")),
    "tune": ("A search", ("keras_tuner", "tensorboard")),
    "tensorboard": ("Logging to TensorBoard", ("tensorboard",)),
}


class MissingExtraError(InputError, ImportError):
    """An optional dependency is not installed."""


def require_extra(extra: str) -> None:
    """Raise an error with the command that installs `extra`, unless it is installed."""
    feature, modules = EXTRAS[extra]
    if missing := [module for module in modules if find_spec(module) is None]:
        raise MissingExtraError(
            f'{feature} needs {" and ".join(missing)}: pip install "keras-softtree[{extra}]"'
        )
