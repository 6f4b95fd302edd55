"""Which rows are held out, and that no score is passed off as a test."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_softtree import InputError
from keras_softtree.comparison import compare
from keras_softtree.data import holding_out, load_dataset
from keras_softtree.data.known_rows import row_hashes
from keras_softtree.data.outliers import wild_rows
from keras_softtree.explain import describe_tree, prune_run
from keras_softtree.export import export
from keras_softtree.inference import evaluate
from keras_softtree.scoring.noise import is_clear_lead
from keras_softtree.search import tune
from keras_softtree.training import Settings, train
from keras_softtree.training.dividing import divide
from keras_softtree.training.resolving import resolve
from tests.helpers import assert_one_message, assert_same_figures, normal, softtree, stripes

MEMORISING = {"head": "cart", "depth": 16, "target": "y"}


def coin_flips(rows=400, seed=0):
    frame = pd.DataFrame(normal(rows, 3, seed=seed).astype(float).round(4)).add_prefix("x")
    return frame.assign(y=np.random.default_rng(seed).choice(["a", "b"], rows))


def divided(frame, **options):
    settings = Settings(target="y", **options)
    data = load_dataset(frame, target="y", group=settings.group, time=settings.time)
    return divide(data, resolve(settings, data))


@pytest.fixture(scope="module")
def memorised(tmp_path_factory):
    return train(coin_flips(), tmp_path_factory.mktemp("flips") / "run", Settings(**MEMORISING))


def test_a_table_gets_a_test_split_which_evaluate_finds_in_any_order_and_form(memorised, tmp_path):
    stored = memorised.metrics["test"]
    assert (stored["rows"], memorised.metrics["validation"]["rows"]) == (80, 32)
    assert stored["error_percent"] > 30
    shuffled = coin_flips().sample(frac=1, random_state=0).iloc[:, ::-1]
    shuffled.to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    for data in (tmp_path / "t.csv", shuffled):
        assert_same_figures(evaluate(memorised, data), stored, abs=1e-5)
    assert describe_tree(memorised, shuffled).figures["rows"] == 80
    more = pd.concat([coin_flips(), coin_flips(), coin_flips(25, seed=1)])
    assert evaluate(memorised, more)["rows"] == 2 * 80 + 25


def test_rows_that_are_no_test_are_refused_or_called_what_they_are(memorised, tmp_path):
    data, frame = divided(coin_flips()), coin_flips()
    frame.iloc[data.train.rows].to_csv(seen := tmp_path / "seen.csv", index=False)
    assert_one_message(softtree("evaluate", memorised.path, seen), "use --all-rows")
    for command in (
        ["evaluate", memorised.path, seen, "--all-rows"],
        ["explain", memorised.path, seen],
        ["export", memorised.path, "--format", "tflite", "--data", seen, "--out", tmp_path / "m"],
    ):
        assert "include the model's training rows" in softtree(*command).output
    figures = evaluate(memorised, frame.drop(data.test.rows))
    assert (figures["split"], figures["rows"]) == ("validation", 32)
    assert "no record of its training rows" in softtree("evaluate", tmp_path / "m", seen).stdout
    assert export(memorised, tmp_path / "n", "tflite", data=frame).after["rows"] == 80


def test_arrays_are_known_too(tmp_path):
    run = train(stripes(), tmp_path, Settings(head="cart"))
    assert (evaluate(run, stripes())["split"], evaluate(run, stripes())["rows"]) == (
        "validation",
        6,
    )
    assert evaluate(run, stripes(seed=1))["rows"] == 60


def test_the_hashes_never_change():
    data = load_dataset(
        pd.DataFrame({"x": [1.5, np.nan, -0.0, 0.0], "y": list("abaa")}), target="y"
    )
    hashes = row_hashes(data.train, data.schema).tolist()
    assert hashes[:3] == [42982730904408536, 14829840194265401784, 9698302060885670444]
    assert hashes[2] == hashes[3]


def test_copies_of_a_row_stay_on_one_side(tmp_path):
    thrice = pd.concat([coin_flips(200)] * 3)
    run = train(thrice, tmp_path, Settings(**MEMORISING))
    assert min(run.metrics[name]["error_percent"] for name in ("validation", "test")) > 25
    assert evaluate(run, thrice)["rows"] == run.metrics["test"]["rows"] == 120


def test_in_a_table_of_few_values_equal_rows_are_different_cases(tmp_path):
    def survey(rows, seed):
        answers = np.random.default_rng(seed).integers(0, 2, (rows, 3))
        return pd.DataFrame(answers, columns=["a", "b", "y"])

    run = train(survey(400, 0), tmp_path, Settings(**MEMORISING))
    assert_same_figures(evaluate(run, survey(400, 0)[::-1]), run.metrics["test"], abs=1e-5)
    assert evaluate(run, survey(100, 1))["rows"] == 100


def test_a_test_file_is_the_test_without_the_rows_that_it_shares(tmp_path):
    pd.concat([coin_flips(50, seed=1), coin_flips()[:9]]).to_csv(tmp_path / "t.csv", index=False)
    run = train(coin_flips(), tmp_path / "r", Settings(test=tmp_path / "t.csv", **MEMORISING))
    assert [run.metrics[name]["rows"] for name in ("validation", "test")] == [40, 50]
    assert train(coin_flips(), run, resume=True).metrics == run.metrics
    for options, message in (
        ({"test": coin_flips()[:50]}, "tests nothing"),
        ({"test": coin_flips(seed=1), "test_fraction": 0.1}, "no `test`"),
        ({"group": "y"}, "three groups"),
        ({"time": "y"}, "dates or numbers"),
    ):
        with pytest.raises(InputError, match=message):
            train(coin_flips(), tmp_path / "other", Settings(**MEMORISING, **options))


def test_a_split_cannot_be_asked_of_data_that_was_loaded_without_it(tmp_path):
    with pytest.raises(InputError, match="Give `time` to load_dataset"):
        train(load_dataset(coin_flips(), target="y"), tmp_path, Settings(time="x0"))


def patients(rows=600):
    """A patient's height tells who it is, and nothing about the target."""
    who = np.arange(rows) // 20
    height, level = normal(2, rows // 20).astype(float)
    return pd.DataFrame(
        {"who": [f"p{n}" for n in who], "height": height[who], "y": level[who] + normal(rows) / 100}
    )


def test_groups_are_held_out_whole(tmp_path):
    data = divided(patients(), group="who")
    who = [set(split.rows // 20) for split in (data.train, data.validation, data.test)]
    assert list(map(len, who)) == [22, 2, 6]
    assert len(set.union(*who)) == 30
    assert [column.name for column in data.schema.columns] == ["height"]


def test_by_time_the_latest_rows_are_the_test_and_those_before_them_validate():
    day = np.random.default_rng(0).permutation(400) // 4
    frame = coin_flips().assign(day=pd.to_datetime(day, unit="D").strftime("%d/%m/%Y"))
    data = divided(frame, time="day")
    spans = [
        (day[s.rows].min(), day[s.rows].max()) for s in (data.train, data.validation, data.test)
    ]
    assert spans == [(0, 71), (72, 79), (80, 99)]
    with pytest.raises(InputError, match="a time for each row"):
        divided(frame.assign(day=frame["day"].mask(day == 0)), time="day")


@given(st.integers(0, 99), st.integers(2, 5), st.booleans(), st.booleans())
def test_folds_keep_groups_whole_and_never_train_on_later_rows(seed, count, grouped, timed):
    classes, groups, times = np.random.default_rng(seed).integers(0, [3, 12, 1000], (60, 3)).T
    queue = holding_out.queue(classes, groups if grouped else None, times if timed else None, seed)
    folds = list(queue.folds(count))
    scored = np.sum([held for _, held in folds], axis=0)
    assert scored.max() == 1
    assert timed or scored.all()
    for rest, held in folds:
        assert (rest.any(), held.any(), (rest & held).any()) == (True, True, False)
        assert not (grouped and set(groups[rest]) & set(groups[held]))
        assert not timed or times[rest].max() < times[held].max()
        assert grouped or not timed or times[rest].max() < times[held].min()


@pytest.mark.parametrize(
    ("change", "column"),
    [
        (lambda f: f, None),
        (lambda f: f.sort_values("y").assign(z=np.arange(400) // 40), None),
        (lambda f: f.assign(z=pd.date_range("2020", periods=400)[::-1]), "z"),
        (lambda f: f.assign(z=np.tile(pd.date_range("2020", periods=100), 4)), "z"),
        (
            lambda f: f.assign(z=np.repeat(["may", "jun", "jul", "aug", "may", "sep"], 70)[:400]),
            "z",
        ),
        (lambda f: f.assign(z=np.arange(400) % 97 == 0), None),
    ],
)
def test_whether_rows_are_plainly_in_order(change, column):
    order = load_dataset(change(coin_flips()), target="y").order
    assert (order and order.column) == column


def test_a_table_in_order_is_also_scored_on_its_last_rows(tmp_path):
    days = pd.date_range("2020", periods=300)[::-1]  # The latest is first.
    frame = pd.DataFrame({"day": days, "y": (days - days.min()).days + normal(300)})
    frame.to_csv(tmp_path / "t.csv", index=False)
    options = ["--target", "y", "--head", "cart", "--out", tmp_path / "run"]
    assert "On the last 60 rows" in softtree("train", tmp_path / "t.csv", *options).stdout
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert metrics["test"]["rmse"] < 6 < 30 < metrics["last_rows"]["rmse"]

    settings = Settings(target="y", head="cart")
    best = tune(patients(), tmp_path / "search", settings, {"depth": [15, 16]}).best.metrics
    assert best["test"]["rmse"] < 0.2 < 0.7 < best["last_rows"]["rmse"]
    assert (
        "last_rows" not in train(frame, tmp_path / "r", Settings(time="day", **MEMORISING)).metrics
    )


def test_a_run_is_kept_if_the_earlier_rows_alone_cannot_be_trained_on(tmp_path):
    frame = pd.DataFrame({"x": np.r_[np.zeros(80), normal(20)], "y": normal(100, seed=1)})
    run = train(frame, tmp_path, Settings(target="y", head="mlp", epochs=1, last_rows=True))
    assert ("test" in run.metrics, "last_rows" in run.metrics) == (True, False)


def test_prune_scores_rows_that_neither_training_nor_pruning_used(tmp_path):
    run = train(coin_flips(), tmp_path / "r", Settings(target="y", head="tree", depth=2, epochs=2))
    assert prune_run(run, coin_flips(), tmp_path / "p").after["rows"] == 80
    assert evaluate(tmp_path / "p", coin_flips())["rows"] == 80
    assert prune_run(run, coin_flips(100, seed=1), tmp_path / "q").after["rows"] == 20


def test_a_wild_target_is_not_trained_on_and_a_long_tail_is(tmp_path):
    frame = coin_flips().assign(y=lambda f: 3 * f["x0"])
    frame.loc[divided(frame).train.rows[0], "y"] = 99_999
    run = train(frame, tmp_path, Settings(target="y", head="xgboost"))
    assert run.metrics["test"]["rmse"] < 0.5
    assert evaluate(run, frame)["rows"] == 80
    random = np.random.default_rng(0)
    assert not any(len(wild_rows(random.lognormal(0, 1.5, (1000, 1)))) for _ in range(20))
    assert not len(wild_rows(np.r_[np.zeros(99), 5][:, None]))
    assert not len(wild_rows(np.r_[random.random(990), np.full(10, 500)][:, None]))


def test_a_small_table_is_compared_on_folds_and_noise_has_no_winner(tmp_path):
    frame, heads = coin_flips(200), ["cart", "xgboost"]
    result = compare(frame, tmp_path / "a", Settings(target="y"), heads=heads)
    assert (result.folds, result.winner, sorted(result.tied)) == (4, None, heads)
    assert "No clear winner" in result.verdict
    assert result.markdown.count("±") == 2
    runs = [tmp_path / "a/cart", *(tmp_path / "a/folds").glob("*/cart")]
    errors = [
        json.loads((run / "metrics.json").read_text())["test"]["error_percent"] for run in runs
    ]
    row = next(row for row in result.rows if row["head"] == "cart")
    assert row["folds_error_percent"] == pytest.approx(np.mean(errors))
    assert row["folds_error_percent_spread"] == pytest.approx(np.std(errors, ddof=1))
    with pytest.raises(InputError, match="`folds` was 4"):
        compare(frame, tmp_path / "a", heads=heads, folds=3, resume=True)
    assert compare(frame, tmp_path / "a", heads=heads, resume=True).tied == result.tied


@pytest.mark.parametrize("folds", [1, 3])
def test_a_clear_lead_wins(folds, tmp_path):
    frame = coin_flips(900).assign(y=lambda f: f["x0"] + f["x1"])
    settings = Settings(target="y", depth=1)
    result = compare(frame, tmp_path, settings, heads=["cart", "xgboost"], folds=folds)
    assert (result.winner, result.verdict.endswith("xgboost")) == ("xgboost", True)


def test_equal_heads_seldom_get_a_winner():
    pairs = np.random.default_rng(0).normal(size=(400, 2, 4))
    assert (
        0 < np.mean([is_clear_lead(*pair) or is_clear_lead(*pair[::-1]) for pair in pairs]) < 0.08
    )
