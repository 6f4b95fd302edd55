"""Frozen and fine-tuned backbones, from a tiny preset and from a user's own classifier."""

import json
import shutil
import sys
import zipfile
from dataclasses import replace

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from keras_softtree import InputError
from keras_softtree.data import load_dataset
from keras_softtree.explain import why
from keras_softtree.export import export
from keras_softtree.inference import evaluate
from keras_softtree.models.hub import hub_backbone, read_preprocessing
from keras_softtree.search import tune
from keras_softtree.trainers import checkpoint, frozen
from keras_softtree.training import Settings, train
from tests.helpers import (
    array,
    assert_one_message,
    assert_same_figures,
    assert_same_weights,
    softtree,
    stripes,
    write_class_folders,
)

DATA = stripes(60) | {"x_test": stripes(9, seed=1)["x_train"], "y_test": np.arange(9) % 3}
IMAGES = DATA["x_test"][..., None].astype("float32")
SCALE, OFFSET = [0.01, 0.02, 0.03], [-1.0, -2.0, -3.0]
DENSE = Settings(head="mlp", hidden_units=0, epochs=2)


@pytest.fixture(scope="module")
def preset(tmp_path_factory):
    import keras_hub

    keras.utils.set_random_seed(0)
    folder = str(tmp_path_factory.mktemp("preset"))
    keras_hub.models.ResNetBackbone([64], [3], [64], [1], [1], "basic_block").save_to_preset(folder)
    keras_hub.layers.ResNetImageConverter((16, 16), SCALE, OFFSET).save_to_preset(folder)
    return folder


def classifier(*ending):
    layers = keras.layers
    body = [
        layers.Rescaling(1 / 255),
        layers.Flatten(),
        layers.Dense(6),
        layers.BatchNormalization(),
    ]
    return keras.Sequential(
        [keras.Input((8, 8, 1)), *body, *(ending or [layers.Dense(5, "softmax")])]
    )


def test_a_preset_gets_its_own_size_and_scaling_whatever_the_pixels_are(preset):
    import keras_hub

    resized = np.repeat(array(keras.ops.image.resize(IMAGES, (16, 16))), 3, axis=3)
    expected = keras_hub.models.Backbone.from_preset(preset)(resized * SCALE + OFFSET)
    for white in (255, 1):
        schema = load_dataset(
            DATA | {k: DATA[k] / 255 * white for k in ("x_train", "x_test")}
        ).schema
        found = hub_backbone(preset, schema, None)(IMAGES / 255 * white)
        assert_allclose(found, expected, atol=1e-4)


def test_photos_go_to_a_run_that_needs_neither_the_preset_nor_keras_hub(preset, tmp_path):
    photos, copy = write_class_folders(tmp_path / "photos", 30, side=24), tmp_path / "preset"
    shutil.copytree(preset, copy)
    trained = train(photos, tmp_path / "run", Settings(backbone=copy, epochs=2))
    shutil.rmtree(copy)
    assert trained.schema.input_shape == (16, 16, 1)
    assert len(why(trained, next(photos.glob("ant/*"))).steps) >= 1
    for format in ("tflite", "onnx"):
        assert export(trained, tmp_path / f"m.{format}", format).largest_difference < 1e-4
    with zipfile.ZipFile(trained.path / "model.keras") as archive:
        assert b"keras_hub" not in archive.read("config.json")


@pytest.mark.parametrize(
    ("old", "new"), [("0.5", "NaN"), ("0.5", "null"), ("0.25", "0"), ('"size"', '"x"'), ("}", ",}")]
)
def test_a_damaged_preprocessing_file_is_named(old, new, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "vit"}')
    text = '{"size": 8.0, "image_mean": [0.5], "image_std": ["0.25"]}'
    (path := tmp_path / "preprocessor_config.json").write_text(text)
    assert read_preprocessing(str(tmp_path)) == ((8, 8), [4 / 255], [-2])
    path.write_text(text.replace(old, new))
    with pytest.raises(InputError, match=r"preprocessor_config\.json is not valid"):
        read_preprocessing(str(tmp_path))


def test_a_transformers_preset_gives_its_preprocessing_and_its_first_token(tmp_path, monkeypatch):
    import keras_hub

    vit = keras_hub.models.ViTBackbone((8, 8, 3), 4, 1, 1, 4, 4)
    monkeypatch.setattr(keras_hub.models.Backbone, "from_preset", lambda *_, **__: vit)
    (tmp_path / "config.json").write_text('{"model_type": "vit"}')
    with pytest.raises(InputError, match="may not be an image model"):
        read_preprocessing(str(tmp_path))
    config = {"size": 8, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config))
    found = hub_backbone(str(tmp_path), load_dataset(DATA).schema, None)(IMAGES)
    assert_allclose(found, vit(np.repeat(IMAGES / 255 - 0.5, 3, 3) * 4)[:, :1], atol=1e-4)


def test_a_preset_that_names_other_code_is_refused_and_not_run(preset, tmp_path):
    copy = shutil.copytree(preset, tmp_path / "preset")
    config = json.loads((copy / "config.json").read_text())
    call = {"module": "os", "class_name": "function", "config": "mkdir", "registered_name": "mkdir"}
    config["config"]["block_type"] = call
    (copy / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=r"Cannot use .* as a backbone.*(deserialize|os)"):
        train(DATA, tmp_path / "run", Settings(backbone=copy))
    assert not (tmp_path / "run").exists()


def test_a_whole_search_takes_each_image_through_the_backbone_once(tmp_path, monkeypatch):
    computed, original = [], frozen._computed
    monkeypatch.setattr(
        frozen,
        "_computed",
        lambda model, store: computed.append(store.count) or original(model, store),
    )
    settings = replace(DENSE, backbone=classifier())
    search = tune(DATA, tmp_path, settings, {"z_dim": [4, 8]}, method="grid")
    assert ([row["cause"] for row in search.trials], computed) == ([None] * 3, [60])


@pytest.mark.parametrize("ending", ["softmax", "layer", "logits"])
def test_a_classifier_loses_its_last_layer_and_stays_frozen(ending, tmp_path):
    layers = keras.layers
    last = {
        "softmax": [],
        "layer": [layers.Dense(5), layers.Softmax()],
        "logits": [layers.Dense(5)],
    }
    model = classifier(*last[ending])
    if ending == "logits":
        model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.save(path := tmp_path / "mine.keras")
    trained = train(DATA, tmp_path / "run", replace(DENSE, backbone=path))
    expected = keras.Sequential(model.layers[:4])(IMAGES)
    assert_allclose(trained.model.get_layer("backbone")(IMAGES), expected, atol=1e-6)
    assert_same_figures(trained.metrics["test"], evaluate(trained, DATA), rel=1e-4)


def test_a_run_for_regression_loses_its_last_layer_too(tmp_path):
    settings = Settings(task="regression", backbone="none", head="mlp", hidden_units=7, epochs=1)
    first = train(DATA, tmp_path / "first", settings)
    trained = train(DATA, tmp_path / "run", replace(DENSE, backbone=first.path))
    assert trained.model.get_layer("backbone").output_shape == (None, 7)


def test_a_model_that_is_changed_in_between_gets_new_features(tmp_path):
    model, data = classifier(), load_dataset(DATA)
    for name in "ab":
        model.set_weights([weights + 0.1 for weights in model.get_weights()])
        trained = train(data, tmp_path / name, replace(DENSE, backbone=model))
        assert_same_figures(trained.metrics["test"], evaluate(trained, DATA), rel=1e-4)
        assert_allclose(trained.model.get_weights()[0], model.get_weights()[0])


def test_a_checkpoint_callback_saves_the_whole_model_in_the_targets_units(tmp_path):
    saver = keras.callbacks.ModelCheckpoint(tmp_path / "last.keras")
    data = {"x": DATA["x_train"], "y": DATA["y_train"] * 100.0 + 500}
    settings = replace(DENSE, backbone=classifier(), task="regression")
    trained = train(data, tmp_path / "run", settings, callbacks=[saver])
    saved = keras.saving.load_model(tmp_path / "last.keras")
    assert_allclose(saved(IMAGES), trained.model(IMAGES), rtol=1e-4)


def test_fine_tuning_goes_on_from_the_frozen_model_and_resumes_exactly(tmp_path, monkeypatch):
    model, save = classifier(), checkpoint.save
    settings = Settings(backbone=model, fine_tune=True, epochs=2, learning_rate=1e-3)
    whole = train(DATA, tmp_path / "whole", settings)
    assert whole.history[0]["validation_error_percent"] == 0
    kernel, _, *statistics = whole.model.get_layer("backbone").get_weights()
    assert not np.allclose(kernel, model.get_weights()[0])
    assert_allclose(statistics, model.get_weights()[2:6])

    monkeypatch.setattr(checkpoint, "save", lambda *given: save(*given) or sys.exit())
    with pytest.raises(SystemExit):
        train(DATA, tmp_path / "stopped", settings)
    monkeypatch.undo()
    resumed = train(DATA, tmp_path / "stopped", Settings(backbone=model), resume=True)
    assert_same_weights(resumed.model, whole.model)


def test_fine_tuning_that_does_harm_is_dropped(tmp_path):
    settings = Settings(
        head="mlp", backbone=classifier(), validation_fraction=0.3, weight_decay=0.3
    )
    harmed = train(
        DATA,
        tmp_path / "a",
        replace(settings, fine_tune=True, learning_rate=1, epochs=1),
    )
    assert harmed.metrics["kept_epoch"] == 0
    assert_same_weights(harmed.model, train(DATA, tmp_path / "b", settings).model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--flip"], "only with --fine-tune"),
        (["--no-pretrained"], "A preset is pretrained"),
        (["--fine-tune", "--validation-fraction", 0], "--fine-tune needs validation rows"),
        (["--backbone", "conv", "--fine-tune"], "only to a --pretrained backbone"),
        (["--backbone", "hf://resnet"], "hf://OWNER/NAME"),
    ],
)
def test_options_that_cannot_work_are_one_message(options, message, preset, tmp_path):
    result = softtree("train", "--out", tmp_path / "run", "--backbone", preset, *options)
    assert_one_message(result, message)


def test_rows_that_are_not_pictures_are_refused(preset, tmp_path):
    with pytest.raises(InputError, match="not such pictures"):
        train(
            DATA | {"x_train": DATA["x_train"] - 50.0, "x_test": IMAGES - 50},
            tmp_path,
            Settings(backbone=preset),
        )


def test_a_few_photos_from_scratch_get_one_line_of_advice(tmp_path):
    photos = write_class_folders(tmp_path / "photos")
    command = [
        "train",
        photos,
        "--out",
        tmp_path / "run",
        "--overwrite",
        "--head",
        "mlp",
        "--epochs",
        1,
    ]
    assert "pretrained" not in softtree(*command).stderr  # Small grey drawings.
    for path in photos.rglob("*.png"):
        Image.open(path).convert("RGB").save(path)
    assert softtree(*command).stderr.count("--backbone hf://") == 1
