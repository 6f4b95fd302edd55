import csv
import io
import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from keras_softtree.data import load_dataset
from tests.helpers import (
    SOFTTREE,
    array,
    assert_one_message,
    assert_same_figures,
    run,
    softtree,
    write_class_folders,
)


def table(result):
    assert result.exit_code == 0, result.output
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_the_demo_is_quiet_and_accurate(tmp_path):
    environment = {k: v for k, v in os.environ.items() if k != "TF_CPP_MIN_LOG_LEVEL"}
    done = run(*SOFTTREE, "train", "--out", tmp_path, env=environment)
    assert all(
        line.startswith(("digits:", "Training", "Epoch")) for line in done.stderr.splitlines()
    )
    assert done.stderr.endswith("0:00:00 left\n")
    error = json.loads((tmp_path / "metrics.json").read_text())["test"]["error_percent"]
    assert error <= 2
    assert f"Test error {error:.2f}% on 360 rows" in done.stdout


def test_evaluate_repeats_the_figures_of_training(digits_run):
    figures = json.loads(softtree("evaluate", digits_run.path, "digits", "--json").stdout)
    assert figures.keys() == digits_run.metrics["test"].keys()
    assert_same_figures(figures, digits_run.metrics["test"])
    hard = json.loads(
        softtree("evaluate", digits_run.path, "digits", "--json", "--routing", "hard").stdout
    )
    assert hard["error_percent"] == figures["one_path_error_percent"]
    assert hard["cross_entropy"] != figures["cross_entropy"]
    words = softtree("evaluate", digits_run.path, "digits").stdout
    assert f"{figures['purity_percent']:.2f}%" in words


def test_predict_gives_the_same_answers_for_a_file_a_folder_and_an_npz(digits_run, tmp_path):
    images = load_dataset().test.inputs(slice(3))
    expected = array(digits_run.model(images))
    np.savez(tmp_path / "x.npz", images)
    for number, image in enumerate(images):
        Image.fromarray(image[..., 0].astype(np.uint8)).save(tmp_path / f"{number}.png")
    for source, count in ((tmp_path / "0.png", 1), (tmp_path, 3), (tmp_path / "x.npz", 3)):
        rows = table(softtree("predict", digits_run.path, source, "--top", 2))
        assert [int(row["prediction"]) for row in rows] == expected.argmax(axis=1)[:count].tolist()
        seconds = [float(row["probability_2"]) for row in rows]
        assert seconds == pytest.approx(np.sort(expected)[:count, -2], abs=1e-5)


def test_names_stay_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_class_folders(tmp_path / "@[red]", 30, ("=1+1", 'a,"b"', "-1"))
    options = ["--backbone", "none", "--depth", 2, "--epochs", 40, "--image-size", "8x6"]
    assert "@[red]: 27 training" in softtree("train", "@[red]", "--out", "run", *options).stderr
    rows = table(softtree("predict", "run", "@[red]"))
    assert {row["prediction"] for row in rows} == {"'=1+1", 'a,"b"', "-1"}
    assert all(row["input"].startswith("'@[red]") for row in rows)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--depth", 17], "from 1 to 16"),
        (["--keep-probability", 0], "(0, 1]"),
        (["--depth", 16, "--batch-size", 1024], "memory limit of 4 GB"),
        (["--image-size", "big"], "--image-size"),
        (["missing.npz"], "no file or folder 'missing.npz'"),
    ],
)
def test_a_mistake_is_one_message(arguments, message, tmp_path):
    assert_one_message(softtree("train", "--out", tmp_path / "run", *arguments), message)
    assert not (tmp_path / "run").exists()


def test_advice_on_training_names_flags_in_any_command(digits_run):
    assert_one_message(softtree("rules", digits_run.path), "--head rules or --head cart")


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("run.json", None, "is not a run"),
        ("run.json", lambda data: data[:40], "is damaged"),
        ("run.json", lambda data: data.replace(b'_version": ', b'_version": 9'), "Upgrade"),
        ("model.keras", None, "has not finished. If it was stopped, train again with --resume."),
        ("model.keras", lambda data: data[:5000], "truncated"),
        ("model.keras", lambda data: data[:50000] + bytes(9000) + data[59000:], "Cannot load"),
    ],
)
def test_a_damaged_run_is_one_message(digits_run, name, damage, message, tmp_path):
    path = shutil.copytree(digits_run.path, tmp_path / "run") / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    assert_one_message(softtree("evaluate", path.parent, "digits"), message)
