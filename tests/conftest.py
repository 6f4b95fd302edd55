import gc
import os

os.environ["NO_GCE_CHECK"] = "true"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras
import pytest
from hypothesis import settings

# JAX compiles every new shape, so the other backends get fewer examples.
EXAMPLES = 20 if keras.backend.backend() == "tensorflow" else 3
settings.register_profile(
    "quick", max_examples=EXAMPLES, deadline=None, derandomize=True, database=None
)
settings.load_profile("quick")

if keras.backend.backend() == "tensorflow":
    from keras_softtree.training import choose_devices

    choose_devices(2)


def pytest_collection_finish():
    """Tracing makes so many objects that collecting as usual would take a sixth of the time."""
    gc.freeze()
    gc.set_threshold(100_000, 20, 100)


@pytest.fixture(autouse=True)
def _fresh_keras():
    keras.utils.set_random_seed(0)
    yield
    keras.config.set_dtype_policy("float32")


@pytest.fixture(scope="session")
def digits_run(tmp_path_factory):
    """A small finished run, which tests must not change."""
    from keras_softtree.training import Settings, train

    out = tmp_path_factory.mktemp("shared") / "run"
    return train(None, out, Settings(z_dim=24, epochs=8, keep_probability=0.9))
