import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from keras_softtree import InputError
from keras_softtree.estimators import RuleTreeClassifier, RuleTreeRegressor
from keras_softtree.explain import export_rules
from keras_softtree.export import export
from keras_softtree.inference import evaluate
from keras_softtree.trainers.rules.descent import chances, logit_gradients
from keras_softtree.trainers.rules.rows import Rows, pruned
from keras_softtree.training import Settings, train
from keras_softtree.trees.conditions import Condition, Term
from tests.helpers import assert_one_message, softtree, stripes
from tests.rules.running import in_python, in_sqlite


def orders(rows=900, seed=0):
    """An order is late if it is heavy for its distance, or goes by certain means."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "kg": random.uniform(0, 50, rows).round(1),
            "km": random.integers(1000, 3000, rows),
            'sent "by"': random.choice(["air", "sea", "O'Neil", "rail"], rows),
            "shop": [f"s{number}" for number in random.integers(0, 130, rows)],
            "noise": random.normal(size=rows),
        }
    )
    late = (frame.kg + 0.02 * frame.km > 70) | frame['sent "by"'].isin(["sea", "O'Neil"])
    frame["days"] = 3 + 4 * late + frame.shop.str[1:].astype(int) % 2 * 2.5
    frame["state"] = np.where(late, "late", "on time")
    frame["kg"] = frame.kg.mask(random.random(rows) < 0.02)
    return frame


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = Settings(head="rules", target="state", ignore=["days", "shop"], depth=2)
    return train(orders(), tmp_path_factory.mktemp("rules") / "run", settings)


def test_gradients_match_differences():
    random = np.random.default_rng(0)
    logits, losses = random.normal(size=(7, 1, 1)), random.normal(size=(8, 1, 1))

    def expected(logits):
        right = 1 / (1 + np.exp(-logits.ravel()))

        def below(node):
            if node >= 7:
                return losses.flat[node - 7]
            return (1 - right[node]) * below(2 * node + 1) + right[node] * below(2 * node + 2)

        return below(0)

    rises = [(expected(logits + 1e-7 * own[:, None, None]) - expected(logits)) for own in np.eye(7)]
    assert_allclose(
        logit_gradients(*chances(logits), losses).ravel(), np.array(rises) / 1e-7, atol=1e-6
    )


def test_pruning_worked_by_hand():
    rows = Rows(
        np.float32([[0], [1], [2], [3]]), np.c_[[0.0, 1, 10, 10]], np.ones(4), term_cost=0.3
    )
    gates = {n: Condition((Term(0),), limit) for n, limit in {0: 9, 1: 1, 3: 0}.items()}
    assert pruned(gates, rows) == (pytest.approx(0.5 + 0.6), {0: gates[1]})
    assert pruned(gates, rows._replace(term_cost=0.2))[1] == {0: gates[1], 1: gates[3]}


def test_it_finds_the_rule_that_made_the_data(run):
    assert run.metrics["test"]["error_percent"] < 2
    gates = run.model.layers[-1].splits().gates.values()
    assert all(float(f"{t.weight:.3g}") == t.weight for gate in gates for t in gate.terms)
    text = softtree("rules", run.path).stdout
    assert "noise" not in text
    assert "kg + 0.02 * km ≤ 7" in text or "km + 50 * kg ≤ 35" in text
    leaves = run.metrics["leaves"]
    assert [sum(rows for _, rows, _ in leaves[name]) for name in ("training", "test")] == [648, 180]
    wrong = sum(rows * error for _, rows, error in leaves["test"]) / 180
    assert wrong == pytest.approx(run.metrics["test"]["error_percent"])
    assert f"({leaves['training'][0][1]} training rows, " in text
    assert "given rows" in export_rules(
        run.model, data=orders(50, 1), class_names=run.schema.class_names, target="state"
    )


@pytest.mark.parametrize(
    ("head", "target"), [("rules", "days"), ("cart", "days"), ("cart", "state")]
)
def test_printed_rules_give_the_runs_answers(head, target, tmp_path):
    other = "days" if target == "state" else "state"
    task = "regression" if target == "days" else None
    settings = Settings(head=head, target=target, task=task, ignore=[other], depth=3)
    run = train(orders(), tmp_path / "run", settings)
    frame = orders(400, 1).drop(columns=["days", "state"])
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)
    frame.loc[:30, ["shop", 'sent "by"']] = "new"
    frame.to_csv(path := tmp_path / "new.csv", index=False)
    expected = pd.read_csv(io.StringIO(softtree("predict", run.path, path).stdout))[
        "prediction"
    ].tolist()
    if target == "days":
        assert "shop is" in export_rules(run)
    if head == "rules":
        assert run.metrics["test"]["rmse"] < 0.6 * run.metrics["test"]["baseline_rmse"]
    for format, answers in (("sql", in_sqlite), ("python", in_python)):
        found = answers(softtree("rules", run.path, "--format", format).stdout, frame)
        assert found == (expected if target == "state" else pytest.approx(expected, rel=1e-6))


def test_why_gives_a_change_that_works(run, tmp_path):
    frame = pd.DataFrame({"kg": [10.0], "km": 2000, 'sent "by"': "air", "noise": 0.0})
    frame.to_csv(path := tmp_path / "row.csv", index=False)
    said = json.loads(softtree("why", run.path, path, "--json").stdout)
    assert (said["prediction"], said["counterfactual"]["prediction"]) == ("on time", "late")
    (change,) = said["counterfactual"]["changes"]
    assert (change["name"], change["before"]) == ("kg", "10")
    sql, after = export_rules(run, "sql"), float(change["after"])
    assert [in_sqlite(sql, frame.assign(kg=kg))[0] for kg in (after - 0.1, after)] == [
        "on time",
        "late",
    ]


def test_the_export_and_the_report(run, tmp_path):
    frame = orders(300, 2)
    export(run, tmp_path / "m.tflite", "tflite")
    assert evaluate(tmp_path / "m.tflite", frame)["confusion"] == evaluate(run, frame)["confusion"]
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    assert softtree("explain", run.path, path, "--out", tmp_path / "r.html").exit_code == 0
    assert "left if " in (tmp_path / "r.html").read_text()


def test_estimators():
    frame = orders(300)
    x = frame[["kg", "km", 'sent "by"']]
    classifier = RuleTreeClassifier(depth=2, max_terms=1, random_state=0).fit(x, frame.state)
    classifier = pickle.loads(pickle.dumps(classifier))
    assert " * " not in classifier.export_rules()
    assert in_sqlite(classifier.export_rules("sql"), x) == classifier.predict(x).tolist()
    y = np.c_[frame.km > 2000, frame.km] + 1e9
    regressor = RuleTreeRegressor(depth=1, random_state=0).fit(x, y, np.arange(300) % 3)
    assert_allclose(in_python(regressor.export_rules("python"), x), regressor.predict(x), 0, 1e-3)


def test_a_tree_deeper_than_is_trained_at_once():
    x = np.arange(40.0).repeat(8)[:, None]
    fitted = RuleTreeClassifier(depth=9, random_state=0).fit(x, x[:, 0] // 2)
    assert fitted.score(x, x[:, 0] // 2) == 1


@pytest.mark.parametrize("categories", [40, 200])
def test_categories_that_mean_nothing_are_not_used(categories):
    random = np.random.default_rng(0)
    x = pd.DataFrame({"size": random.normal(size=600), "code": random.integers(0, categories, 600)})
    y = 2 * (x["size"] > 0) + random.normal(size=600)
    fitted = RuleTreeRegressor(depth=2, categorical="code", random_state=0).fit(x, y)
    assert "code" not in fitted.export_rules()


def test_small_answers_keep_their_digits_beside_large_ones():
    x = np.arange(200)[:, None] // 100
    y = np.where(x[:, 0], 5_432_109, 12.34)
    assert RuleTreeRegressor().fit(x, y).predict([[0], [1]]) == pytest.approx([12.3, 5_430_000])


def test_noise_and_a_constant_target_give_one_gate():
    random = np.random.default_rng(0)
    x = random.normal(size=(60, 2))
    for y in (np.full(60, 2.5), random.normal(size=60)):
        assert RuleTreeRegressor(depth=2, random_state=0).fit(x, y).export_rules().count("→") == 2


def test_what_is_refused(digits_run, tmp_path):
    assert_one_message(softtree("rules", digits_run.path), "No rules give this model's answers")
    with pytest.raises(InputError, match="not images"):
        train(stripes(), tmp_path / "a", Settings(head="rules"))
    with pytest.raises(InputError, match="up to 256 classes or targets"):
        RuleTreeRegressor().fit([[0], [1]], np.eye(2, 257))
    with pytest.raises(InputError, match="nothing to learn"):
        RuleTreeRegressor().fit([[0], [0]], [0, 1])
