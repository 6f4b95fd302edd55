"""`make test-backends`: models saved under TensorFlow answer the same on the other backends."""

import os

import numpy as np
import pytest

from tests.helpers import ROOT, array, normal, run
from tests.layers.catalog import LAYERS, model_of

SCRIPT = """
import pathlib, sys, keras, keras_softtree, numpy as np
for path in pathlib.Path(sys.argv[1]).glob("*.keras"):
    outputs = keras.saving.load_model(path).predict(np.load(path.with_suffix(".npy")), verbose=0)
    np.save(path.with_suffix(".out.npy"), outputs)
print(keras.backend.backend())
"""


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_outputs_match_tensorflow(backend, digits_run, tmp_path):
    cases = {name: (model_of(name), normal(9, 4)) for name in LAYERS}
    cases["run"] = digits_run.model, np.abs(normal(9, 8, 8, 1)) * 80
    for name, (model, x) in cases.items():
        model.save(tmp_path / f"{name}.keras")
        np.save(tmp_path / f"{name}.npy", x)
    environment = {**os.environ, "KERAS_BACKEND": backend}
    done = run(os.environ["OTHER_PYTHON"], "-c", SCRIPT, tmp_path, env=environment, cwd=ROOT)
    assert done.stdout.split()[-1] == backend
    for name, (model, x) in cases.items():
        np.testing.assert_allclose(
            np.load(tmp_path / f"{name}.out.npy"), array(model(x)), atol=1e-5
        )
