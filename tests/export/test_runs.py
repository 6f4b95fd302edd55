"""Exports of a run, as the command line and the runtimes see them."""

import json
import shutil
import zipfile

import flatbuffers
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.schema_py_generated import ModelT
from numpy.testing import assert_allclose
from onnxruntime import InferenceSession
from tensorflow_serving.apis import prediction_log_pb2

from keras_softtree import InputError
from keras_softtree.data import load_dataset
from keras_softtree.explain import explain_input
from keras_softtree.export import export
from keras_softtree.formats import onnx_writer as onnx
from keras_softtree.formats import savedmodel_writer as savedmodel
from keras_softtree.formats import tflite_writer as tflite
from keras_softtree.inference import evaluate, open_model, predict
from tests.helpers import array, assert_one_message, softtree, stripes


@pytest.fixture(scope="module")
def served(digits_run, tmp_path_factory):
    return export(digits_run, tmp_path_factory.mktemp("serving") / "digits").path


@pytest.fixture(scope="module")
def lite(digits_run, tmp_path_factory):
    return export(digits_run, tmp_path_factory.mktemp("lite") / "digits.tflite", "tflite").path


@pytest.fixture(scope="module")
def portable(digits_run, tmp_path_factory):
    return export(digits_run, tmp_path_factory.mktemp("onnx") / "digits.onnx", "onnx").path


def test_versions_count_up_and_leave_earlier_ones_alone(digits_run, served, tmp_path):
    assert served.name == "1"
    earlier = shutil.copytree(served, tmp_path / "009")
    result = softtree("export", digits_run.path, "--format", "savedmodel", "--out", tmp_path)
    assert f"Exported to {tmp_path / '10'}\n" in result.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["009", "10"]
    assert (earlier / "saved_model.pb").read_bytes() == (served / "saved_model.pb").read_bytes()


def test_warm_up_requests_run_on_both_signatures(served):
    loaded, names = tf.saved_model.load(str(served)), set()
    for record in tf.data.TFRecordDataset(str(served / "assets.extra/tf_serving_warmup_requests")):
        request = prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request
        inputs = {
            name: tf.constant(tf.make_ndarray(value)) for name, value in request.inputs.items()
        }
        outputs = loaded.signatures[request.model_spec.signature_name](**inputs)
        assert set(outputs) == {"probabilities", "class_index", "class_name", "leaf"}
        assert {len(value) for value in outputs.values()} == {len(*inputs.values())}
        names.add(request.model_spec.signature_name)
    assert names == {"serving_default", "serving_bytes"}


def test_png_bytes_give_the_answers_of_raw_pixels(digits_run, served):
    images, loaded = load_dataset().test.inputs(slice(5)), tf.saved_model.load(str(served))
    encoded = tf.stack([tf.io.encode_png(image.astype("uint8")) for image in images])
    outputs = loaded.signatures["serving_bytes"](image_bytes=encoded)
    expected = array(digits_run.model(images))
    assert_allclose(outputs["probabilities"], expected, atol=1e-5)
    assert [int(name) for name in outputs["class_name"].numpy()] == expected.argmax(1).tolist()


def fields(table, slot):
    """The tables in a vector field of a FlatBuffers table."""
    offset = table.Offset(4 + 2 * slot)
    places = (table.Vector(offset) + 4 * i for i in range(offset and table.VectorLen(offset)))
    return [flatbuffers.Table(table.Bytes, table.Indirect(place)) for place in places]


def name_of(table):
    return table.String(table.Pos + table.Offset(4)).decode()


def test_mobile_tools_find_the_scores_first_and_their_labels(digits_run, lite):
    interpreter, image = Interpreter(str(lite)), load_dataset().test.inputs(slice(1))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image)
    interpreter.invoke()
    first = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    assert_allclose(first, array(digits_run.model(image)), atol=1e-4)

    model = ModelT.InitFromPackedBuf(lite.read_bytes(), 0)
    (entry,) = (entry for entry in model.metadata if entry.name == b"TFLITE_METADATA")
    content = model.buffers[entry.buffer].data.tobytes()
    assert content[4:8] == b"M001"
    (graph,) = fields(flatbuffers.Table(content, int.from_bytes(content[:4], "little")), 3)
    scores, *others = fields(graph, 3)
    assert [name_of(tensor) for tensor in fields(graph, 2)] == ["inputs"]
    assert name_of(scores) == "probabilities"
    assert {name_of(tensor) for tensor in others} == {"class_index", "leaf"}
    with zipfile.ZipFile(lite) as archive:
        labels = archive.read(name_of(*fields(scores, 6)))
    assert labels.decode().split() == list("0123456789")


def test_the_scores_can_be_the_only_output(digits_run, lite, tmp_path):
    command = ["export", digits_run.path, "--scores-only", "--out", out := tmp_path / "m.tflite"]
    assert_one_message(softtree(*command, "--format", "savedmodel"), "--scores-only does not")
    softtree(*command, "--format", "tflite")
    assert [o["shape"].tolist() for o in Interpreter(str(out)).get_output_details()] == [[1, 10]]
    images = load_dataset().test.inputs()
    assert_allclose(open_model(out)(images).outputs, open_model(lite)(images).outputs, atol=1e-6)


def test_nan_pixels_get_no_answer(digits_run, served, lite, portable):
    images = load_dataset().test.inputs(slice(2))
    images[1, 0, 0] = np.nan
    with pytest.raises(tf.errors.InvalidArgumentError, match="NaN"):
        tf.saved_model.load(str(served)).signatures["serving_default"](inputs=tf.constant(images))
    scores = Interpreter(str(lite)).get_signature_runner()(inputs=images)["probabilities"]
    assert np.isnan(scores).mean(axis=1).tolist() == [0, 1]
    (scores,) = InferenceSession(portable).run(["probabilities"], {"inputs": images})
    assert np.isnan(scores).mean(axis=1).tolist() == [0, 1]
    for path in (digits_run, lite):
        with pytest.raises(InputError, match="NaN"):
            open_model(path)(images)
    for row, message in ((images[1], "NaN"), (images[0] / 255, "Scale them")):
        with pytest.raises(InputError, match=message):
            explain_input(digits_run, row)


def test_evaluate_and_predict_take_exports(digits_run, served, lite, portable):
    expected = [row["prediction"] for row in predict(digits_run, "digits")]
    for path in (served, served.parent, lite, portable):
        figures = json.loads(softtree("evaluate", path, "digits", "--json").stdout)
        for name in ("error_percent", "purity_percent"):
            assert figures[name] == digits_run.metrics["test"][name]
        assert [row["prediction"] for row in predict(path, "digits")] == expected
    assert_one_message(softtree("evaluate", lite, "digits", "--routing", "hard"), "Export it again")


@pytest.mark.parametrize(
    ("quantize", "routing", "most_size"),
    [
        ("float16", "soft", 0.7),
        ("dynamic", "soft", 0.6),
        ("int8", "soft", 0.6),
        ("int8", "hard", 0.6),
    ],
)
def test_quantized_files_are_smaller_and_as_good(
    digits_run, lite, quantize, routing, most_size, tmp_path
):
    out = tmp_path / "m.tflite"
    report = export(digits_run, out, "tflite", quantize=quantize, routing=routing, data="digits")
    assert report.size_bytes == out.stat().st_size < most_size * lite.stat().st_size
    assert report.before == evaluate(digits_run, "digits", routing=routing)
    assert report.after == evaluate(out, "digits")
    assert report.after["error_percent"] <= report.before["error_percent"] + 1
    assert 0 < report.largest_difference < 0.15


@pytest.mark.parametrize(
    ("module", "format"), [(savedmodel, "savedmodel"), (tflite, "tflite"), (onnx, "onnx")]
)
def test_an_export_that_disagrees_leaves_nothing(digits_run, module, format, tmp_path, monkeypatch):
    write, kernel = module.write, digits_run.model.layers[-1].leaves.kernel

    def write_other_weights(*arguments):
        right = kernel.numpy()
        kernel.assign(right * 1.01)
        write(*arguments)
        kernel.assign(right)

    monkeypatch.setattr(module, "write", write_other_weights)
    with pytest.raises(InputError, match="disagrees"):
        export(digits_run, tmp_path / "new" / f"model.{format}", format)
    assert list(tmp_path.iterdir()) == []


def test_mistakes_are_one_message_and_damage_nothing(digits_run, served, lite, tmp_path):
    np.savez(tmp_path / "wide.npz", **stripes(side=9))
    before, new = lite.read_bytes(), tmp_path / "new.tflite"
    for run, options, message in [
        (tmp_path, ["tflite", "--out", new], "is not a run"),
        (digits_run.path, ["tflite", "--out", new, "--quantize", "int8"], "with --data"),
        (
            digits_run.path,
            ["savedmodel", "--out", new, "--quantize", "dynamic"],
            "has no quantization",
        ),
        (digits_run.path, ["savedmodel", "--out", served], "folder above"),
        (digits_run.path, ["tflite", "--out", lite], "exists"),
        (digits_run.path, ["onnx", "--out", lite, "--overwrite"], "must end in .onnx"),
        (
            digits_run.path,
            ["tflite", "--out", lite, "--overwrite", "--data", tmp_path / "wide.npz"],
            "(9, 9, 1)",
        ),
    ]:
        assert_one_message(softtree("export", run, "--format", *options), message)
    assert lite.read_bytes() == before
    assert not new.exists()


def test_truncated_exports_are_named(served, lite, portable, tmp_path):
    (tmp_path / "cut.tflite").write_bytes(lite.read_bytes()[:9000])
    (tmp_path / "cut.onnx").write_bytes(portable.read_bytes()[:9000])
    graph = shutil.copytree(served, tmp_path / "cut") / "saved_model.pb"
    graph.write_bytes(graph.read_bytes()[:9000])
    for name in ("cut.tflite", "cut.onnx", "cut"):
        assert_one_message(softtree("evaluate", tmp_path / name, "digits"), "truncated")


def test_a_savedmodel_that_would_write_a_file_is_not_run(served, tmp_path):
    @tf.function(input_signature=[tf.TensorSpec((None, 8, 8, 1), name="inputs")], autograph=False)
    def serve(inputs):
        tf.io.write_file(str(tmp_path / "written"), "text")
        return {"probabilities": tf.reshape(inputs, (-1, 64))[:, :10]}

    tf.saved_model.save(tf.Module(), str(tmp_path / "model"), serve)
    shutil.copytree(served / "assets.extra", tmp_path / "model" / "assets.extra")
    assert_one_message(softtree("evaluate", tmp_path / "model", "digits"), "WriteFile")
    assert not (tmp_path / "written").exists()
