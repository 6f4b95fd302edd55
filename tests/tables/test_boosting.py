"""The hard trees of a table's forest, against naive versions and values worked by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from keras_softtree.columns import Column
from keras_softtree.layers import ObliviousTrees
from keras_softtree.trainers.boosting import losses, questions
from keras_softtree.trainers.boosting.bins import Bins, Question
from keras_softtree.trainers.boosting.blending import blend
from keras_softtree.trainers.boosting.monotone import made_monotone
from keras_softtree.trainers.boosting.rounds import Booster, Rows

COLUMNS = [Column("a"), Column("b"), Column("c", categories=("x", "y", "z"))]
SEEDS = st.integers(0, 10_000)


def cells(random, rows):
    codes = np.c_[
        random.normal(size=rows), random.integers(5, size=rows), random.integers(-1, 3, rows)
    ]
    return np.float32(np.where(random.random(codes.shape) < 0.05, np.nan, codes))


def rows_of(codes, targets, weights=None):
    weights = np.ones(len(codes)) if weights is None else weights / weights.mean()
    return Rows(codes, np.float32(np.atleast_2d(targets)), np.float32(weights))


def fitted(train, loss, directions=(0, 0, 0), rounds=25, validation=None):
    booster = Booster(Bins(COLUMNS, train.codes), train, loss, np.array(directions), rounds)
    trees = booster.grow(validation, 0)
    layer = ObliviousTrees.of(trees)
    return lambda codes: np.asarray(layer(np.float32(codes))), trees


@given(SEEDS, st.integers(0, 2), st.floats(0, 1), st.floats(0, 1))
def test_a_question_of_bins_is_the_same_question_of_cells(seed, column, first, second):
    random = np.random.default_rng(seed)
    bins, new = Bins(COLUMNS, cells(random, 400)), cells(random, 300)
    new[: len(bins.edges[column]), column] = bins.edges[column]
    question = Question(column, *sorted(round(x * bins.counts[column]) for x in (first, second)))
    (low, high), own = bins.bounds(question), np.nan_to_num(new[:, column], nan=bins.fills[column])
    assert_array_equal(question.answers(bins.of(new)), (low < own) & (own <= high))


def test_a_gap_in_a_column_that_had_none_counts_as_its_median():
    codes = np.nan_to_num(cells(np.random.default_rng(0), 300))
    predict, _ = fitted(rows_of(codes, codes[:, 0]), losses.SquaredError())
    assert predict([[np.nan, 1, 1]]) == predict([[np.median(codes[:, 0]), 1, 1]])


def test_neighbouring_floats_get_bins_of_their_own():
    codes = (1 + np.finfo("float32").eps * np.arange(4, dtype="float32"))[:, None]
    assert Bins(COLUMNS[:1], codes).of(codes).tolist() == [[0, 1, 2, 3]]


@pytest.mark.parametrize("seed", range(3))
def test_each_level_takes_the_question_that_a_naive_search_finds_best(seed, monkeypatch):
    monkeypatch.setattr(questions, "_NOISE", 0)
    monkeypatch.setattr(questions, "_some_rows", lambda g, _: (np.arange(len(g)), np.ones(len(g))))
    random = np.random.default_rng(seed)
    codes, slopes = cells(random, 200).round(1), random.uniform([[-1], [0.1]], 1, (2, 200))
    bins, leaf = Bins(COLUMNS, codes), np.zeros(200, int)
    binned = bins.of(codes)
    every = [Question(c, b, bins.counts[c]) for c in (0, 1) for b in range(1, bins.counts[c])]
    every += [Question(2, b, b + 1) for b in range(bins.counts[2])]

    def gain(question):
        gradients, sizes = (np.bincount(2 * leaf + question.answers(binned), x) for x in slopes)
        return np.sum(gradients**2 / (sizes + 3))

    free, columns = np.zeros(3, int), np.array([2, 0, 1])
    for question in questions.choose_questions(bins, binned, slopes, 3, free, columns, random):
        assert gain(question) == pytest.approx(max(map(gain, every)), rel=1e-4)
        leaf = 2 * leaf + question.answers(binned)


@pytest.mark.parametrize(
    ("loss", "outputs"),
    [(losses.CrossEntropy(), 1), (losses.CrossEntropy(), 3), (losses.Poisson(), 1)],
)
def test_slopes_are_the_derivatives_of_the_loss(loss, outputs):
    scores, targets = np.random.default_rng(0).normal(size=(outputs, 3)), np.eye(3)[:outputs]
    step = 1e-4 * np.eye(outputs)[:, :1]
    lower, middle, upper = (loss.by_row(scores + n * step, targets) for n in (-1, 0, 1))
    gradients, curvatures = loss.slopes(scores, targets)
    assert_allclose(gradients[0], (lower - upper) / 2e-4, atol=1e-5)
    assert_allclose(curvatures[0], (lower + upper - 2 * middle) / 1e-8, atol=1e-4)


def test_a_leaf_moves_to_the_weighted_quantile_of_its_residuals():
    leaf, residuals = np.array([2, 0, 0, 0, 2]), np.array([[5.0, 9, 1, 2, -5]])
    steps = losses.Quantile(0.5).steps(
        np.zeros((1, 4)), leaf, residuals, np.array([2.0, 1, 1, 1, 1])
    )
    assert steps.tolist() == [[1, 0, 2.5, 0]]  # Each has a weight of 3, which the prior halves.


def test_steps_categories_and_missing_cells_are_fitted():
    def truth(codes):
        return 2 * (codes[:, 1] >= 3) * (codes[:, 2] == 1) - np.isnan(codes[:, 0])

    train, new = (cells(np.random.default_rng(seed), 1500) for seed in (0, 1))
    predict, _ = fitted(rows_of(train, truth(train)), losses.SquaredError(), rounds=60)
    assert np.abs(predict(new)[:, 0] - truth(new)).mean() < 0.02


def test_a_wide_tables_few_useful_columns_reach_most_trees():
    codes = np.float32(np.random.default_rng(0).normal(size=(200, 400)))
    bins, train = Bins([Column("x")] * 400, codes), rows_of(codes, codes[:, 7])
    trees = Booster(bins, train, losses.SquaredError(), np.zeros(400, int), 15).grow(None, 0)
    assert (trees.columns[-8:] == 7).any(axis=1).all()  # By chance, a quarter would have it.


def test_weights_decide_between_rows_that_disagree():
    codes, targets = np.repeat(cells(np.random.default_rng(0), 20), 40, 0), np.arange(800) % 2
    weights = np.where(codes[:, 0] > 0, 1 + 2 * targets, 3 - 2 * targets)
    predict, _ = fitted(rows_of(codes, targets, weights), losses.SquaredError())
    assert_allclose(predict(codes)[:, 0], np.where(codes[:, 0] > 0, 0.75, 0.25), atol=0.02)


def test_a_refit_keeps_the_questions_and_takes_its_leaves_from_the_rows_given():
    codes = np.nan_to_num(cells(np.random.default_rng(0), 600))
    train, loss = rows_of(codes, step := codes[:, 1] > 2), losses.SquaredError()
    booster = Booster(Bins(COLUMNS, codes), train, loss, np.zeros(3, int), 30)
    grown = booster.grow(None, 0)
    assert_array_equal(booster.refit(train).values, grown.values)
    other = booster.refit(rows_of(codes, 5 - 2 * step))
    assert_array_equal(other.bounds, grown.bounds)
    assert np.abs(np.asarray(ObliviousTrees.of(other)(codes))[:, 0] - (5 - 2 * step)).mean() < 0.02


def test_boosting_stops_when_it_only_learns_noise():
    random = np.random.default_rng(0)
    train, held = (rows_of(cells(random, n), random.normal(size=n)) for n in (300, 2000))
    assert len(fitted(train, losses.SquaredError(), rounds=100, validation=held)[1].values) < 10


@given(SEEDS, st.lists(st.sampled_from([-1, 0, 1]), min_size=1, max_size=6))
def test_leaves_are_put_in_order_and_then_left_alone(seed, signs):
    random, signs = np.random.default_rng(seed), np.array(signs)
    sizes = random.integers(0, 3, (2, 2 ** len(signs)))
    values = made_monotone(random.normal(size=sizes.shape), sizes, signs)
    for level, sign in enumerate(signs, 1):
        assert (sign * np.diff(values.reshape(2, *[2] * len(signs)), axis=level) >= 0).all()
    assert_array_equal(made_monotone(values, sizes, signs), values)


@given(
    SEEDS,
    st.tuples(st.sampled_from([-1, 1]), st.sampled_from([-1, 0, 1])),
    st.sampled_from(
        [losses.SquaredError(), losses.CrossEntropy(), losses.Poisson(), losses.Quantile(0.8)]
    ),
)
def test_monotone_holds_exactly_whatever_the_data_says(seed, signs, loss):
    random = np.random.default_rng(seed)
    codes = cells(random, 150)
    targets = np.sin(np.nan_to_num(codes) @ random.normal(0, 2, 3)) > 0
    predict, _ = fitted(rows_of(codes, targets), loss, (*signs, 0), rounds=8)
    for column, sign in enumerate(signs):
        swept = np.repeat(cells(random, 16), 64, axis=0)
        swept[:, column] = np.tile(np.linspace(-5, 5, 64), 16)
        assert (sign * np.diff(predict(swept).reshape(16, 64)) >= 0).all()


@pytest.mark.parametrize(("rows", "share"), [(5000, 1), (2, 0.25)])
def test_the_blend_follows_the_validation_rows_once_there_are_enough(rows, share):
    truth, noise, error = np.random.default_rng(0).normal(size=(3, 1, rows))
    held = rows_of(np.zeros((rows, 1)), truth + noise)
    a, b = blend(truth, truth + error, np.zeros((1, 1)), held, losses.SquaredError(), 0.25)
    assert (a, a + b) == (pytest.approx(share, abs=0.07), pytest.approx(1))


def test_the_blend_cools_logits_that_are_too_sure():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (1, 8000))
    held = rows_of(logits.T, random.logistic(size=8000) < logits)
    factors = blend(1.5 * logits, 1.5 * logits, np.zeros((1, 1)), held, losses.CrossEntropy(), 0.25)
    assert sum(factors) == pytest.approx(1 / 1.5, abs=0.05)
