"""Exports of a run, as the command line and the runtimes see them."""

import io
import json
import shutil
import zipfile

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from PIL import Image
from tensorflow_serving.apis import prediction_log_pb2

from keras_softtree import InputError
from keras_softtree.data import Schema, load_dataset, load_inputs
from keras_softtree.export import export, savedmodel, tflite
from keras_softtree.export.decoding import decode_pictures
from keras_softtree.inference import evaluate, predict
from tests.data.test_images import VARIANTS
from tests.helpers import array, assert_one_message, softtree, stripes


@pytest.fixture(scope="module")
def served(digits_run, tmp_path_factory):
    return export(digits_run, tmp_path_factory.mktemp("serving") / "digits").path


@pytest.fixture(scope="module")
def lite(digits_run, tmp_path_factory):
    return export(digits_run, tmp_path_factory.mktemp("lite") / "digits.tflite", "tflite").path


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


def photo(orientation):
    exif = Image.Exif()
    exif[0x0112], exif.endian = orientation, "<" if orientation % 2 else ">"
    coarse = np.random.default_rng(0).integers(0, 256, (4, 5, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((50, 33)), {"exif": exif}


PICTURES = {
    **{k: v for k, v in VARIANTS.items() if k.lower().endswith(("png", "jpg", "jpeg"))},
    **{f"turn{turn}.jpg": lambda turn=turn: photo(turn) for turn in range(1, 9)},
}


@pytest.mark.parametrize("name", PICTURES)
@pytest.mark.parametrize("shape", [(8, 12, 1), (11, 7, 3)])
def test_the_server_decodes_pictures_as_training_does(name, shape, tmp_path):
    image, options = PICTURES[name]()
    image.save(tmp_path / name, **options)
    schema = Schema(shape, 255, ("a", "b"), 2)
    decoded = decode_pictures(tf.constant([(tmp_path / name).read_bytes()]), schema)
    assert_allclose(decoded, load_inputs(tmp_path / name, schema).inputs(), atol=1)


def test_class_names_travel_in_the_tflite_file(lite):
    with zipfile.ZipFile(io.BytesIO(lite.read_bytes())) as archive:
        assert archive.read("labels.txt").decode().split() == list("0123456789")


def test_evaluate_and_predict_take_exports(digits_run, served, lite):
    expected = [row["prediction"] for row in predict(digits_run, "digits")]
    for path in (served, served.parent, lite):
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
    assert report.largest_difference > 0


@pytest.mark.parametrize(("module", "format"), [(savedmodel, "savedmodel"), (tflite, "tflite")])
def test_an_export_that_disagrees_leaves_nothing(digits_run, module, format, tmp_path, monkeypatch):
    write, kernel = module.write, digits_run.model.layers[-1].leaves.kernel

    def write_other_weights(*arguments):
        right = kernel.numpy()
        kernel.assign(right * 1.01)
        write(*arguments)
        kernel.assign(right)

    monkeypatch.setattr(module, "write", write_other_weights)
    with pytest.raises(InputError, match="disagrees"):
        export(digits_run, tmp_path / "new" / "model", format)
    assert list(tmp_path.iterdir()) == []


def test_mistakes_are_one_message_and_damage_nothing(digits_run, served, lite, tmp_path):
    np.savez(tmp_path / "wide.npz", **stripes(side=9))
    before, new = lite.read_bytes(), tmp_path / "new.tflite"
    for run, options, message in [
        (tmp_path, ["tflite", "--out", new], "is not a run"),
        (digits_run.path, ["tflite", "--out", new, "--quantize", "int8"], "needs data"),
        (digits_run.path, ["savedmodel", "--out", new, "--quantize", "dynamic"], "Only TFLite"),
        (digits_run.path, ["savedmodel", "--out", served], "folder above"),
        (digits_run.path, ["tflite", "--out", lite], "exists"),
        (
            digits_run.path,
            ["tflite", "--out", lite, "--overwrite", "--data", tmp_path / "wide.npz"],
            "(9, 9, 1)",
        ),
    ]:
        assert_one_message(softtree("export", run, "--format", *options), message)
    assert lite.read_bytes() == before
    assert not new.exists()


def test_truncated_exports_are_named(served, lite, tmp_path):
    (tmp_path / "cut.tflite").write_bytes(lite.read_bytes()[:9000])
    graph = shutil.copytree(served, tmp_path / "cut") / "saved_model.pb"
    graph.write_bytes(graph.read_bytes()[:9000])
    for name in ("cut.tflite", "cut"):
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
