"""`make test-runtimes`: exports run where Keras and this package are not."""

import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from keras_softtree.data import load_dataset
from keras_softtree.export import export
from tests.helpers import ROOT, array, run

WITHOUT_OUR_PACKAGE = """
import sys
sys.modules["keras_softtree"] = None  # Importing it now fails.
import numpy as np, tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
outputs = model.signatures["serving_default"](inputs=tf.constant(np.load(sys.argv[2])))
print(*outputs["probabilities"].numpy().ravel())
"""


@pytest.fixture
def images(tmp_path):
    np.save(tmp_path / "x.npy", rows := load_dataset().test.inputs(slice(5)))
    return rows


def numbers(done):
    return np.array(done.stdout.split(), float)


def test_tflite_needs_only_litert_and_numpy(digits_run, images, tmp_path):
    python = tmp_path / "venv" / "bin" / "python"
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(python, "-m", "pip", "install", "--quiet", "ai-edge-litert", "numpy")
    assert not {"tensorflow", "keras"} & set(run(python, "-m", "pip", "list").stdout.split())
    expected = array(digits_run.model(images))
    for quantize, routing, tolerance in ((None, "soft", 1e-4), ("int8", "hard", 0.1)):
        out = tmp_path / f"{quantize}.tflite"
        export(digits_run, out, "tflite", quantize=quantize, routing=routing, data="digits")
        found = numbers(
            run(python, ROOT / "examples/serving/tflite_predict.py", out, tmp_path / "x.npy")
        )
        np.testing.assert_allclose(found[::2], expected.max(axis=1), atol=tolerance)
        np.testing.assert_array_equal(found[1::2], expected.argmax(axis=1))


def test_a_savedmodel_runs_without_our_package_and_from_c(digits_run, images, tmp_path):
    model, expected = export(digits_run, tmp_path / "model").path, array(digits_run.model(images))
    done = run(sys.executable, "-c", WITHOUT_OUR_PACKAGE, model, tmp_path / "x.npy", cwd=tmp_path)
    np.testing.assert_allclose(numbers(done), expected.ravel(), atol=1e-5)

    wheel, program = Path(tf.sysconfig.get_lib()), tmp_path / "predict"
    libraries = [wheel / f"libtensorflow_{name}.so.2" for name in ("cc", "framework")]
    source = ROOT / "examples/serving/predict.c"
    run("cc", source, "-I", wheel / "include", *libraries, f"-Wl,-rpath,{wheel}", "-o", program)
    assert "libpython" not in run("ldd", program).stdout
    graph = saved_model_pb2.SavedModel.FromString((model / "saved_model.pb").read_bytes())
    tensor = graph.meta_graphs[0].signature_def["serving_default"].outputs["probabilities"].name
    pixels = " ".join(map(str, images[0].ravel()))
    done = run(program, model, *tensor.split(":"), 8, 8, 1, input=pixels, env={})
    np.testing.assert_allclose(numbers(done), expected[0], atol=1e-5)
