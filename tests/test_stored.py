"""What a release stored opens in every later one. Never rebuild these files to make a test pass."""

import json
import shutil
import zipfile
from dataclasses import replace

import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from keras_softtree import Readable
from keras_softtree.comparison import compare
from keras_softtree.data import load_dataset, load_inputs
from keras_softtree.explain import export_rules, why
from keras_softtree.export import export
from keras_softtree.inference import evaluate, open_model, predict
from keras_softtree.runs import Run, keras_file
from keras_softtree.search import Search, tune
from keras_softtree.training import Settings, train
from keras_softtree.training.resolving import inapplicable, resolve
from tests.helpers import ROOT, assert_same_figures, rows_of, softtree
from tests.rules.running import in_sqlite
from tests.tables.loans import loans
from tests.tables.pets import pets

FASHION = ROOT / "saved_models" / "fashion_mnist"
STORED = ROOT / "tests" / "stored"
FORMAT2 = STORED / "format2"
OUTPUTS2 = json.loads((FORMAT2 / "outputs.json").read_text())
FORMAT3 = STORED / "format3"
OUTPUTS3 = json.loads((FORMAT3 / "outputs.json").read_text())
FORMAT4 = STORED / "format4"
FAST = STORED / "fast"
FORMAT5 = STORED / "format5"
FORMAT6 = STORED / "format6"


def drawings():
    """Two legs, and a box."""
    images = np.zeros((2, 28, 28, 1), "float32")
    images[0, :, 9:13] = images[0, :, 15:19] = images[0, :9, 9:19] = images[1, 8:24, 2:26] = 200
    return images


@pytest.mark.parametrize("name", ["run", "serving", "model.tflite"])
def test_the_shipped_tree_answers_alike_in_every_form(name):
    rows = list(predict(FASHION / name, {"x": drawings()}, min_probability=0.5))
    assert [row["prediction"] for row in rows] == ["Trouser", "Bag"]
    expected = Run(FASHION / "run").model(drawings())
    assert_allclose(open_model(FASHION / name)(drawings()).outputs, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["run", "serving", "model.tflite"])
def test_the_pretrained_tree_of_format_one_gives_the_answers_that_it_gave(name):
    model = open_model(STORED / "fashion_mnist" / name)
    outputs = model(drawings()).outputs
    assert [model.schema.class_names[k] for k in outputs.argmax(axis=1)] == ["Trouser", "Bag"]
    expected = json.loads((STORED / "fashion_mnist_outputs.json").read_text())
    np.testing.assert_allclose(np.log(outputs), expected, atol=1e-2)


def test_the_pretrained_run_is_whole_and_small():
    run = Run(FASHION / "run")
    assert len(run.history) == run.settings["epochs"]
    assert run.metrics["weights"] == run.model.count_params()
    assert sum(path.stat().st_size for path in FASHION.rglob("*") if path.is_file()) < 5_000_000


def test_the_pretrained_run_has_the_recipe_of_its_backbone():
    """If the recipe moves on, keep this run under `tests/stored`, and train a new one."""
    run = Run(FASHION / "run")
    dataset = rows_of(run.schema, 60_000)
    today = resolve(Settings(seed=1, backbone="conv"), dataset, 1).to_json()
    applied = run.settings.keys() - inapplicable(Settings(), dataset).keys()
    assert {name: run.settings[name] for name in applied} == {name: today[name] for name in applied}


@pytest.mark.parametrize("name", ["forest", "xgboost", "serving", "cart.tflite"])
def test_stored_table_models_give_the_answers_that_they_gave(name):
    rows = pd.DataFrame({"mass (kg)": [2.5, 21, 3], "coat": ["feathers", "", "fur"], "age": None})
    found = list(predict(STORED / "pets" / name, rows))
    expected = json.loads((STORED / "pets" / "probabilities.json").read_text())[name]
    assert [row["prediction"] for row in found] == ["bird", "dog", "cat"]
    assert [row["probability"] for row in found] == pytest.approx(expected, abs=1e-4)


def test_a_run_of_format_one_resumes_with_what_the_recipe_chose_then(tmp_path):
    run = Run(shutil.copytree(STORED / "search" / "best", tmp_path / "run"))
    assert run.record["format_version"] == 1
    chosen = {**run.settings, "learning_rate": 0.00123, "epochs": 2}  # No recipe's choice.
    (run.path / "run.json").write_text(json.dumps({**run.record, "settings": chosen}))
    (run.path / "model.keras").unlink()
    resumed = train("digits", run, Settings(backbone=run.settings["backbone"]), resume=True)
    assert resumed.model.layers[-1].depth == run.settings["depth"]
    assert [row["epoch"] for row in resumed.history] == [1, 2]
    assert 0.0004 < resumed.history[0]["learning_rate"] < 0.00123


def test_a_stored_search_opens_and_resumes(tmp_path):
    search = Search(shutil.copytree(STORED / "search", tmp_path / "search"))
    before = search.trials
    assert [row["rank"] for row in before] == [1]
    assert_same_figures(evaluate(search.best, "digits"), search.best.metrics["test"], rel=1e-4)
    assert softtree("tune", "--out", search.path, "--resume", "--max-trials", 2).exit_code == 0
    assert len(search.trials) == 2
    assert before[0]["seconds"] in [row["seconds"] for row in search.trials]


def test_an_older_search_goes_on_with_the_default_backbone_of_its_time(tmp_path):
    folder = shutil.copytree(STORED / "search", tmp_path / "search")
    record = json.loads((folder / "search.json").read_text())
    record["settings"]["backbone"] = None
    (folder / "search.json").write_text(json.dumps(record))
    tune("digits", folder, max_trials=2, resume=True)
    assert Run(folder / "trials/defaults/run").settings["backbone"] == "conv"


def test_an_older_search_of_a_table_goes_on_with_a_single_tree(tmp_path):
    settings = Settings(target="kind", head="tree", epochs=1, keep_probability=1)
    record = tune(pets(), tmp_path, settings, {"depth": [1, 2]}, max_trials=1).record
    del record["settings"]["boosting_rounds"]
    record["settings"]["head"], record["format_version"] = None, 4
    (tmp_path / "search.json").write_text(json.dumps(record))
    tune(pets(), tmp_path, max_trials=2, resume=True)
    assert [Run(path).settings["head"] for path in tmp_path.glob("trials/*/run")] == ["tree"] * 2


def test_an_older_run_behind_a_classifier_resumes_with_all_of_it(tmp_path):
    layers = [keras.Input((8, 8, 1)), keras.layers.Flatten(), keras.layers.Dense(3, "softmax")]
    keras.Sequential(layers).save(path := tmp_path / "mine.keras")
    settings = Settings(backbone=path, pretrained=False, head="mlp", epochs=1)
    run = train("digits", tmp_path / "run", settings)
    for name in ("pretrained", "fine_tune", "cutout"):
        del run.record["settings"][name]
    (run.path / "run.json").write_text(json.dumps(run.record))
    (run.path / "model.keras").unlink()
    assert train("digits", run, resume=True).model.get_layer("backbone").output_shape == (None, 3)


def assert_stored_outputs(path, name, outputs=OUTPUTS2):
    model = open_model(path)
    data = pets(seed=1) if model.schema.columns else "digits"
    rows = load_inputs(data, model.schema).inputs(slice(4))
    assert_allclose(model(rows).outputs, outputs[name], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", sorted(OUTPUTS2.keys() - {"unfinished"}))
def test_models_of_format_two_give_the_answers_that_they_gave(name):
    assert_stored_outputs(FORMAT2 / name, name)


@pytest.mark.parametrize("name", OUTPUTS3)
def test_models_of_format_three_keep_their_answers_and_their_groups(name, tmp_path):
    path = FORMAT3 / name
    if name == "unfinished":
        path = train("digits", shutil.copytree(path, tmp_path / "run"), resume=True).path
    else:
        assert sorted(open_model(path).schema.hierarchy.names.values()) == ["round", "straight"]
    assert_stored_outputs(path, name, OUTPUTS3)


def test_a_checkpoint_of_format_two_ends_as_it_would_have(tmp_path):
    folder = shutil.copytree(FORMAT2 / "unfinished", tmp_path / "run")
    assert "from step 82." in softtree("train", "--out", folder, "--resume").stderr
    assert_stored_outputs(folder, "unfinished")
    assert len(Run(folder).history) == 4


def test_a_checkpoint_with_named_arrays_ends_as_it_would_have(tmp_path):
    folder = shutil.copytree(STORED / "named_checkpoint", tmp_path / "run")
    assert "from step 82." in softtree("train", "--out", folder, "--resume").stderr
    outputs = open_model(folder)(load_dataset().test.inputs(slice(4))).outputs
    assert_allclose(outputs, json.loads((folder / "outputs.json").read_text()), atol=1e-3)


def test_a_comparison_of_format_one_resumes_and_gains_the_balanced_error(tmp_path):
    folder = shutil.copytree(FORMAT2 / "comparison", tmp_path / "comparison")
    before = pd.read_csv(folder / "comparison.csv")
    shared = Settings(target="kind", ignore=["price"], hidden_units=8)
    rows = pd.DataFrame(compare(pets(), folder, shared, resume=True).rows)
    assert rows["head"].tolist().count("rules") == 1  # A head that has been added since.
    rows = rows[rows["head"] != "rules"]
    for name in ("head", "seconds"):
        assert rows[name].tolist() == before[name].tolist()
    assert_allclose(rows["test_error_percent"], before["test_error_percent"])
    assert_allclose(rows["test_balanced_error_percent"], before["test_error_percent"], atol=3)


def test_a_run_that_decoded_jpegs_at_full_size_resumes_on_the_same_pixels(tmp_path):
    for number in range(8):
        (folder := tmp_path / "photos" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(number).integers(0, 256, (60, 60), dtype=np.uint8)
        Image.fromarray(noise).save(folder / f"{number}.jpg")
    full = load_dataset(tmp_path / "photos", image_shape=(4, 4), jpeg_draft=False)
    assert full.fingerprint != load_dataset(tmp_path / "photos", image_shape=(4, 4)).fingerprint
    run = train(full, tmp_path / "run", Settings(head="cart", image_size=4))
    del run.record["schema"]["jpeg_draft"]
    (run.path / "run.json").write_text(json.dumps(run.record))
    result = softtree("train", tmp_path / "photos", "--out", run.path, "--resume")
    assert "has already finished" in result.stderr


def test_saved_models_hold_no_argument_that_older_keras_lacks(digits_run, monkeypatch):
    def config(path):
        with zipfile.ZipFile(path) as archive:
            return archive.read("config.json")

    def unknown(path):
        return [word for word in (b"input_axes", b"renorm") if word in config(path)]

    assert unknown(digits_run.path / "model.keras") == unknown(FASHION / "run/model.keras") == []
    assert len(unknown(older := FORMAT2 / "conv/model.keras")) == 2
    monkeypatch.setattr(keras, "__version__", "3.13.2")
    monkeypatch.setattr(keras.saving, "load_model", lambda path, **_: unknown(path))
    assert keras_file.load_keras_file(older) == []


def test_a_search_of_format_two_resumes(tmp_path):
    search = Search(shutil.copytree(FORMAT2 / "search", tmp_path / "search"))
    before, data = search.trials, pets() if search.schema.is_table else "digits"
    after = tune(data, search.path, max_trials=len(before) + 1, resume=True).trials
    assert len(after) == len(before) + 1
    assert {row["seconds"] for row in before} <= {row["seconds"] for row in after}


@pytest.mark.parametrize("head", ["tree", "forest", "mlp", "cart", "random-forest", "xgboost"])
def test_records_with_options_that_had_no_effect_resume(head, tmp_path):
    run = Run(shutil.copytree(FORMAT2 / "comparison" / head, tmp_path / head))
    assert run.settings["hidden_units"] == 8
    (run.path / "model.keras").unlink()
    data = load_dataset(pets(), target="kind", ignore=["price"])
    rest, test = data.train.hold_out(38, 0)
    resumed = train(replace(data, train=rest, test=test), run, resume=True)
    stored = Run(FORMAT2 / "comparison" / head)
    assert resumed.model.count_params() == stored.model.count_params()
    assert resumed.metrics["test"]["error_percent"] == stored.metrics["test"]["error_percent"]


@pytest.mark.skipif(keras.__version__ < "3.16", reason="Keras cannot open the files of a later one")
def test_keras_files_of_format_two_keep_tree_methods_and_readable():
    folder = FORMAT2 / "keras"
    expected = json.loads((folder / "outputs.json").read_text())
    x = np.float32(expected["x"])
    outputs = keras.saving.load_model(folder / "methods.keras")(x)
    for found, wanted in zip(outputs, expected["methods"], strict=True):
        assert_allclose(found, wanted, atol=1e-6)
    wrapper = keras.saving.load_model(folder / "readable.keras")
    assert (int(wrapper.optimizer.iterations), wrapper.term_weights) == (3, (2, 2, 0, 0))
    fresh = Readable(keras.models.clone_model(wrapper.model))
    fresh.load_weights(folder / "readable.weights.h5")
    for model in (wrapper, fresh):
        assert_allclose(model(x), expected["readable"], atol=1e-6)


@pytest.mark.parametrize("settings", [Settings(), Settings(hidden_units=8)])
def test_a_comparison_resumes_with_no_options_or_with_one_that_had_no_effect(settings, tmp_path):
    folder = shutil.copytree(FORMAT2 / "comparison", tmp_path / "comparison")
    rows = compare(pets(), folder, settings, heads=["cart"], resume=True).rows
    assert rows[0]["seconds"] == round(Run(FORMAT2 / "comparison/cart").metrics["seconds"], 3)


@pytest.mark.parametrize("name", ["run", "unfinished"])
def test_a_table_run_of_format_two_reads_and_resumes_as_it_did(name, tmp_path):
    """It has dates as categories, a counter, -200, a wild target and more than 100 shops."""
    folder = FORMAT2 / "dated"
    run = train(
        folder / "table.csv.gz", shutil.copytree(folder / name, tmp_path / "r"), resume=True
    )
    expected = json.loads((folder / "outputs.json").read_text())
    for model in (run, export(run, tmp_path / "m").path):
        found = [row["prediction"] for row in predict(model, folder / "new.csv")]
        assert found == pytest.approx(expected["predictions"], rel=1e-3)
    figures = evaluate(run, folder / "table.csv.gz", all_rows=True)
    assert (figures["rows"], figures["rmse"]) == (420, pytest.approx(expected["rmse"], rel=1e-4))
    assert "shop = s5" in [effect.cell for effect in why(run, folder / "new.csv").effects.effects]


@pytest.mark.parametrize("name", ["late", "late.tflite", "serving", "due", "unfinished"])
def test_table_models_of_format_four_keep_their_readings_answers_and_rows(name, tmp_path):
    path, is_value = FORMAT4 / name, name in ("due", "unfinished")
    table = loans().assign(due=lambda frame: frame["due"] + 1e11)
    if name == "unfinished":
        path = train(table, shutil.copytree(path, tmp_path / "run"), resume=True).path
    expected = json.loads((FORMAT4 / "outputs.json").read_text())["due" if is_value else "late"]
    for row, wanted in zip(predict(path, loans(12, seed=1)), expected, strict=True):
        found = [row["prediction"], row.get("probability")]
        assert found == pytest.approx(wanted, abs=5 if is_value else 1e-4)
    if (path / "run.json").exists():
        assert evaluate(path, table)["rows"] == Run(path).metrics["test"]["rows"]


def test_a_comparison_of_format_two_resumes_with_its_folds(tmp_path):
    folder = shutil.copytree(FORMAT4 / "comparison", tmp_path / "comparison")
    before = pd.read_csv(folder / "comparison.csv").iloc[0]
    (row,) = compare(loans(), folder, heads=["cart"], resume=True).rows
    for name in ("seconds", "folds_balanced_error_percent"):
        assert row[name] == pytest.approx(before[name])


@pytest.mark.parametrize("name", ["unfinished", "frozen", "frozen.onnx"])
def test_a_checkpoint_of_muon_a_frozen_run_and_its_onnx_file_keep_their_answers(name, tmp_path):
    path, outputs = FAST / name, json.loads((FAST / "outputs.json").read_text())
    if name == "unfinished":
        path = train("digits", shutil.copytree(path, tmp_path / "run"), resume=True).path
    rows = load_dataset().test.inputs(slice(4))
    assert_allclose(
        open_model(path)(rows).outputs, outputs[name], atol=2e-2 if name == "unfinished" else 1e-4
    )


def test_a_search_of_format_four_keeps_its_trial_of_the_defaults(tmp_path):
    folder = shutil.copytree(FAST / "search", tmp_path / "search")
    before, after = Search(folder).trials, tune("digits", folder, max_trials=3, resume=True).trials
    assert (len(after), after[0]) == (3, before[0])
    assert Search(folder).best.metrics["trial"] == "defaults"


@pytest.mark.parametrize("name", ["rules", "rules.tflite"])
def test_rules_of_format_five_keep_their_answers(name):
    expected = json.loads((FORMAT5 / "outputs.json").read_text())
    answers = [row["prediction"] for row in predict(FORMAT5 / name, loans(40, 1))]
    assert_allclose(answers, expected, rtol=1e-6)
    assert " training rows, RMSE " in export_rules(FORMAT5 / "rules")


@pytest.mark.parametrize("name", ["forest", "forest.tflite", "unfinished"])
def test_a_boosted_forest_of_format_six_keeps_its_answers(name, tmp_path):
    path, expected = FORMAT6 / name, json.loads((FORMAT6 / "outputs.json").read_text())
    if name == "unfinished":
        path = train(loans(), shutil.copytree(path, tmp_path / "run"), resume=True).path
    answers = [row["prediction"] for row in predict(path, loans(40, 1))]
    assert_allclose(answers, expected, rtol=0.05 if name == "unfinished" else 1e-5)
    assert "pinball_loss" in evaluate(path, loans(40, 1))


def test_cart_of_format_four_prints_its_rules():
    run, frame = FORMAT4 / "comparison" / "cart", loans(200, 1)
    plain = frame.assign(
        amount=frame.amount.str.replace("[$,]", "", regex=True), rate=frame.rate.str.strip("%")
    )
    answers = [row["prediction"] for row in predict(run, frame)]
    assert in_sqlite(export_rules(run, "sql"), plain) == answers
    assert why(run, frame, row=0).counterfactual.prediction != answers[0]
