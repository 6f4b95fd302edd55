"""Heads and their options: what applies, what is refused, and what a new head takes."""

import ast
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_softtree import InputError
from keras_softtree.columns import Column
from keras_softtree.comparison import compare
from keras_softtree.data import Schema
from keras_softtree.heads import HEADS
from keras_softtree.inference import evaluate
from keras_softtree.search import tune
from keras_softtree.settings import OPTIONS
from keras_softtree.training import Settings, train
from keras_softtree.training.resolving import inapplicable, resolve
from tests.helpers import ROOT, assert_one_message, rows_of, softtree, stripes

SOURCE = [*ROOT.glob("keras_softtree/**/*.py"), *ROOT.glob("softtree_cli/*.py")]
SCHEMAS = {
    "images": Schema((8, 8, 3), 255, ("a", "b"), 2),
    "vectors": Schema((5,), None, None, 1),
    "table": Schema((1,), None, ("a", "b"), 2, (Column("x"),), "y"),
}
VALUES = {
    **{"z_dim": 7, "depth": 2, "leaves": "constant", "hidden_units": 3, "num_trees": 3},
    **{"feature_fraction": 0.3, "row_fraction": 0.6, "min_leaf_rows": 2, "stop_purity": 0.9},
    **{"soften": True, "keep_probability": 0.7, "l2": 0.1, "dropout": 0.1, "shift": 1},
    **{"information_gain": 0.3, "path_loss": 0.4, "tree_loss": 0.5, "leaf_balance": 0.6},
    **{"temperature": 2, "final_temperature": 0.7, "recipe": "paper", "epochs": 3, "patience": 2},
    **{"batch_size": 10, "learning_rate": 0.07, "backbone": "wrn-28-2", "label_smoothing": 0.1},
    **{"gates": "linear", "hierarchy": "induced", "hierarchy_loss": 0.2},
}


def dataset(kind):
    return rows_of(SCHEMAS[kind], 1000)


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("kind", SCHEMAS)
@given(names=st.sets(st.sampled_from(sorted(VALUES)), min_size=1, max_size=4))
def test_a_given_option_is_used_as_it_is_or_refused_by_name(head, kind, names):
    settings = Settings(head=head, **{name: VALUES[name] for name in names})
    unused = names & inapplicable(settings, dataset(kind)).keys()
    assert unused >= names - set(HEADS[head].options)
    if unused:
        with pytest.raises(InputError) as refusal:
            resolve(settings, dataset(kind))
        assert all(f"`{name}`" in str(refusal.value) for name in unused)
    usable = settings.without(unused)
    assert usable.given().items() <= resolve(usable, dataset(kind)).given().items()


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("kind", SCHEMAS)
def test_a_runs_own_record_resolves_to_itself(head, kind):
    resolved = resolve(Settings(head=head), dataset(kind))
    assert resolve(Settings(**resolved.to_json()), dataset(kind)) == resolved
    assert set(HEADS[head].options) <= OPTIONS.keys()
    assert set(HEADS[head].search_axes) <= set(HEADS[head].options)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["train", "--hidden-units", 32], "--hidden-units does not apply to the head 'tree'"),
        (["train", "--head", "mlp", "--depth", 5], "only to tree, forest, rules, cart"),
        (["train", "--head", "cart", "--epochs", 3], "--epochs does not apply"),
        (["train", "--backbone", "none", "--z-dim", 100], "--z-dim applies only with a backbone"),
        (["train", "--min-leaf-rows", 3], "only with --soften"),
        (["train", "--distillation", 2], "only with a --teacher"),
        (["train", "--patience", 2, "--validation-fraction", 0], "--patience needs validation"),
        (["compare", "digits", "--heads", "cart,xgboost", "--epochs", 3], "--epochs does not"),
        (["compare", "digits", "--head", "cart"], "with --heads"),
        (["tune", "--space", "num-trees"], "num-trees does not apply"),
        (["tune", "--depth", 2, "--space", "depth=3,4"], "--depth is both fixed and in"),
    ],
)
def test_an_option_with_no_effect_is_one_message(command, message, tmp_path):
    assert_one_message(softtree(*command, "--out", tmp_path / "out"), message)
    assert not (tmp_path / "out").exists()


def test_the_new_head_in_the_manual_trains_is_searched_and_is_compared(tmp_path, monkeypatch):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/development.md").read_text(), re.S)
    exec(code, module := {})
    monkeypatch.setitem(HEADS, "extra-trees", module["HEAD"])
    settings, data = Settings(head="extra-trees", num_trees=3), stripes()
    run = train(data, tmp_path / "run", settings)
    assert (run.model.layers[-1].sizes["trees"], evaluate(run, data)["error_percent"]) == (3, 0)
    assert len(tune(data, tmp_path / "search", settings, max_trials=2).trials) == 2
    assert len(compare(data, tmp_path / "all", heads=["cart", "extra-trees"]).rows) == 2
    with pytest.raises(InputError, match="`epochs` does not apply to the head 'extra-trees'"):
        train(data, tmp_path / "other", replace(settings, epochs=2))


def test_no_code_outside_heads_compares_a_heads_name():
    for path in (path for path in SOURCE if "heads" not in path.parts):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Compare | ast.MatchValue):
                words = {c.value for c in ast.walk(node) if isinstance(c, ast.Constant)}
                assert not words & HEADS.keys(), f"{path}:{node.lineno}"


def test_the_source_uses_no_private_name_of_another_library():
    trees = [ast.parse(path.read_text()) for path in SOURCE]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    ours = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    ours |= {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
    ours |= {node.id for node in nodes if isinstance(node, ast.Name)}
    ours |= {"_replace", "_asdict", "_exit"}  # Public names of Python's own.
    assert {a.attr for a in attributes if re.match("_[a-z]", a.attr)} <= ours
    private = r"keras\.src|keras_tuner\.src|tensorflow\.python|attr\(.*\"_[a-z]"
    assert not [path for path in SOURCE if re.search(private, path.read_text())]
