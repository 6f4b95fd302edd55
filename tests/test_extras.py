import sys
import tomllib

import pytest

from keras_softtree.extras import EXTRAS
from keras_softtree.heads import HEADS
from tests.helpers import ROOT, assert_one_message, softtree


def test_every_extra_that_a_message_names_exists():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert EXTRAS.keys() == project["optional-dependencies"].keys() - {"cuda", "dev"}


@pytest.mark.parametrize(
    ("command", "module", "extra"),
    [
        (["train", "--head", "xgboost"], "xgboost", "xgboost"),
        (["compare", "digits", "--heads", "cart,xgboost"], "xgboost", "xgboost"),
        (["train", "--tensorboard"], "tensorboard", "tensorboard"),
        (["tune"], "keras_tuner", "tune"),
        (["train", "--backbone", "hf://owner/name"], "keras_hub", "hub"),
        (["export", ROOT / "saved_models/fashion_mnist/run", "--format", "onnx"], "onnx", "onnx"),
    ],
)
def test_a_missing_extra_is_one_line_before_any_work(command, module, extra, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "keras_softtree.search", raising=False)
    monkeypatch.delattr("keras_softtree.search", raising=False)
    result = softtree(*command, "--out", tmp_path / "out")
    assert_one_message(result, f'pip install "keras-softtree[{extra}]"')
    assert not (tmp_path / "out").exists()


def test_compare_goes_on_without_xgboost(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    monkeypatch.setattr(
        "keras_softtree.comparison.comparing.HEADS", {k: HEADS[k] for k in ("cart", "xgboost")}
    )
    result = softtree("compare", "digits", "--out", tmp_path)
    assert "keras-softtree[xgboost]" in result.stderr
    assert "| cart" in result.stdout
    assert "xgboost" not in result.stdout.replace(str(tmp_path), "")
