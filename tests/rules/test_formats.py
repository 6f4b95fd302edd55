"""Made-up trees, whose layer, SQL and Python must all give one answer."""

import sqlite3
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_softtree import InputError
from keras_softtree.columns import Column
from keras_softtree.data import Schema, load_inputs
from keras_softtree.layers import RuleTree
from keras_softtree.rules import RuleSet, written
from keras_softtree.rules.changes import smallest_change
from keras_softtree.rules.code import SPLITTER
from keras_softtree.rules.text import condition_text
from keras_softtree.trees.conditions import MISSING, Condition, Term, leaves_reached, shape_of
from keras_softtree.trees.splits import HardSplits
from tests.helpers import array
from tests.rules.running import in_python, in_sqlite

AGE, PAY = Column("age", extent=(18, 90, 1)), Column("pay", extent=(0, 100, 0.1))
JOB = Column("job", ("cook", "O'Hara", "Élu", "3"))


def numbered(gates, *columns):
    """Rules that answer with the number of the leaf."""
    shape = shape_of(gates)
    values = np.arange(shape.num_leaves, dtype=np.float32)[:, None]
    return RuleSet(
        HardSplits(shape, gates, values), Schema((len(columns),), None, None, 1, columns)
    )


def leaves(rules, cells):
    frame, (shape, gates, *_) = pd.DataFrame(cells, dtype=object), rules.splits
    codes = load_inputs(frame.infer_objects(), rules.schema).inputs()
    found = array(RuleTree(gates, 1).leaf_index(codes)).tolist()
    assert leaves_reached(gates, shape, codes).tolist() == found
    assert in_sqlite(written(rules, "sql"), frame) == found
    assert in_python(written(rules, "python"), frame) == found
    return found


def test_rules_worked_by_hand():
    gates = {
        0: Condition((Term(0, 1, 40), Term(1, -0.5, 20), Term(2, 10, members=(1, 2))), 30, 1e-5),
        2: Condition((Term(2, -1, members=(MISSING, 0)),), -0.5),
    }
    rules = numbered(gates, AGE, PAY, JOB)
    cells = {
        "age": [40, 41, None, None, 40, 31, 50, 50],
        "pay": [20, 20, None, 19, 39.9, 22, 0, 0],
        "job": ["cook", "cook", None, "?", "O'Hara", " élu", "pilot", " COOK "],
    }
    assert leaves(rules, cells) == [0, 1, 0, 1, 2, 0, 2, 1]
    figures = {"test": [[0, 1200, 0.25], [2, 1, 3.0]]}
    assert written(replace(rules, figures=figures), "text").splitlines()[:8] == [
        "if age - 0.5 * pay + 10 * [job is one of O'Hara, Élu] ≤ 30:",
        "  → 0  (1,200 test rows, RMSE 0.25)",
        "else if job is one of cook, missing:",
        "  → 1  (0 test rows)",
        "else:",
        "  → 2  (1 test row, RMSE 3)",
        "",
        "A missing number counts as: age = 40, pay = 20.",
    ]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(-1e9, 1e9).filter(lambda limit: abs(limit) > 1e-20), st.booleans())
def test_a_threshold_parts_every_float64_as_the_model_does(limit, missing_left):
    gate = Condition((Term(0, fill=-np.inf if missing_left else np.inf),), limit)
    single = np.float32(limit)
    edge = (float(single) + float(np.nextafter(single, np.inf))) / 2
    near = [
        np.nextafter(x, to) for x in (limit, float(single), edge) for to in (-np.inf, x, np.inf)
    ]
    found = leaves(numbered({0: gate}, AGE), {"age": [limit, None, *map(float, near)]})
    assert found[:2] == [0, not missing_left]
    assert found[-1] == 1


def test_splitting_rounds_as_float32_does_even_at_ties():
    random = np.random.default_rng(0)
    x = np.r_[
        random.normal(size=999) * 10.0 ** random.integers(-30, 30, 999), 2.0**24 + np.arange(99)
    ]
    assert np.array_equal(x * SPLITTER - (x * SPLITTER - x), x.astype(np.float32))


def test_sums_far_from_zero_that_equal_the_limit_go_left():
    gate = Condition((Term(0, 1, -119.5), Term(1, 0.87, 35.1)), -89.42, 2e-5)
    north = np.arange(32, 42, 0.01).round(2)
    east = (-89.42 - 0.87 * north).round(4)
    cells = {"age": np.r_[east, east + 1e-4].tolist(), "pay": np.r_[north, north].tolist()}
    assert leaves(numbered({0: gate}, AGE, PAY), cells) == [0] * 1000 + [1] * 1000


def test_dates_large_numbers_and_codes_for_missing():
    parts = ("trend", "month", "day", "weekday", "hour")
    columns = [Column("on", part=part, origin=1.7e9 * (part == "trend")) for part in parts]
    columns.append(Column("serial", origin=5e12, missing=("-200",)))
    gates = {
        0: Condition((Term(0, 1, 3), Term(2, 9, 15), Term(4, -7, 12)), 60, 1e-4),
        1: Condition((Term(1, -1, members=(MISSING, 2, 3, 12)),), -0.5),
        2: Condition((Term(3, -1, members=(1, 7)),), -0.5),
        3: Condition((Term(5, fill=0),), 2),
    }
    random = np.random.default_rng(0)
    times = pd.to_datetime(1.7e9 + random.integers(-4e7, 4e7, 300), unit="s")
    odd = [
        "2024-02-29",
        "2024-03-01T00:30:00+02:00",
        "2023-12-31 23:00-01:30",
        "2024-01-01T01:00Z",
        None,
    ]
    cells = {
        "on": [*times.astype(str), *odd],
        "serial": random.choice([5e12 + 2, 5e12 + 3, -200], 305).tolist(),
    }
    rules = numbered(gates, *columns)
    assert set(leaves(rules, cells)) == set(range(5))
    unreadable = pd.DataFrame({"on": ["01/02/2024", "2024-01-02"], "serial": ["1", "$1,200"]})
    assert in_sqlite(written(rules, "sql"), unreadable) == [None, None]
    for row in (0, 1):
        with pytest.raises(ValueError, match=r"2024|1,200"):
            in_python(written(rules, "python"), unreadable[row:])


@pytest.mark.parametrize(
    ("day_first", "expected"), [(True, [0, 1, 0, 0, 0]), (False, [1, 0, 0, 1, 0])]
)
def test_dates_with_the_year_last(day_first, expected):
    columns = [Column("on", part="trend", day_first=day_first), Column("on", part="month")]
    rules = numbered({0: Condition((Term(1, -1, members=(3,)),), -0.5)}, *columns)
    cells = ["1/3/2011", "03/12/2011 23:59", "12.03.2011", "05-03-2011", "2011-03-31"]
    assert leaves(rules, {"on": cells}) == expected


def test_names_stay_text():
    odd = "a\"'`\\ */ --\n{0}); x"
    columns = (
        Column(odd, (odd, "NA", "Aa", "aa", "1")),
        Column("min"),
        Column("Min "),
        Column("if"),
    )
    gates = {0: Condition((Term(0, -1, members=(0, 1, 2, 4)),), -0.5)}
    gates[2] = Condition((Term(1), Term(2), Term(3)), 3)
    rules = numbered(gates, *columns)
    cells = {odd: [odd, "NA", "Aa", 1.0, "aa", "n/a"], "min": [1] * 5 + [2], "Min ": 1, "if": 1}
    frame = pd.DataFrame(cells)
    named = replace(
        rules,
        splits=rules.splits._replace(values=np.eye(3)),
        schema=replace(rules.schema, class_names=(odd, "b", "'"), outputs=3),
    )
    expected = [odd] * 4 + ["b", "'"]
    assert in_sqlite(written(named, "sql"), frame) == expected
    assert in_python(written(named, "python"), frame) == expected
    assert len(written(named, "text").split("\n\n")[0].splitlines()) == 6


def test_sql_reads_a_table_of_text_and_names_a_column_that_is_absent():
    sql = written(numbered({0: Condition((Term(0, fill=50),), 30)}, AGE), "sql")
    assert in_sqlite(sql, pd.DataFrame({"age": ["100", " 4", "", "NA"]}), "TEXT") == [1, 0, 1, 1]
    with pytest.raises(sqlite3.OperationalError, match="no such column: age"):
        in_sqlite(sql, pd.DataFrame({"years": [1]}))


def test_the_deepest_tree_and_several_targets():
    rules = numbered({2**n - 1: Condition((Term(0),), 16 - n) for n in range(16)}, AGE)
    assert leaves(rules, {"age": list(range(1, 18))}) == list(range(17))
    rules = replace(rules, schema=replace(rules.schema, outputs=2))
    with pytest.raises(InputError, match="predicts several"):
        written(rules, "sql")


@pytest.mark.parametrize(
    ("gate", "words"),
    [
        (
            Condition((Term(0, fill=np.inf),), float(np.nextafter(np.float32(2.45), -9))),
            "age < 2.45",
        ),
        (Condition((Term(0, fill=-np.inf),), 2.45), "age ≤ 2.45 or is missing"),
        (Condition((Term(1, members=(0,)),), 0.5), "job is not cook"),
        (
            Condition((Term(1, -1, members=(MISSING, -1, 0, 3)),), -1),
            "job is not one of O'Hara, Élu",
        ),
        (
            Condition((Term(1, -1, members=(0,)), Term(0, 0.7, members=(MISSING,))), -0.5),
            "[job is cook] and [age is not missing]",
        ),
        (
            Condition((Term(1, -1, members=(0,)), Term(0, -2, members=(MISSING,))), -1),
            "[job is cook] or [age is missing]",
        ),
    ],
)
def test_conditions_in_words(gate, words):
    assert condition_text(gate, (AGE, JOB), np.ones(2, bool)) == words


def test_the_smallest_change_worked_by_hand():
    rules = numbered({0: Condition((Term(0), Term(1, 2)), 100, 1e-5)}, AGE, PAY)
    found = smallest_change(rules, np.float32([50, 20]))
    assert str(found).endswith("pay from 20 to 25.1 gives 1.")  # 5% of its range, and age 15%.
    gates = {0: Condition((Term(0),), 30), 2: Condition((Term(1, members=(2,)),), 0.5)}
    rules = numbered(gates, AGE, JOB)
    rules = replace(rules, splits=rules.splits._replace(values=np.float32([[0], [0], [1]])))
    found = smallest_change(rules, np.float32([20, np.nan]))
    assert found.changes == [("age", "20", "31"), ("job", "missing", "Élu")]
    same = replace(rules, splits=rules.splits._replace(values=np.zeros((3, 1), np.float32)))
    assert smallest_change(same, np.float32([20, 0])) is None


@pytest.mark.parametrize("seed", range(20))
def test_one_changed_cell_is_the_nearest_that_trying_all_finds(seed):
    random, columns = np.random.default_rng(seed), [Column(n, extent=(0, 20, 1)) for n in "abc"]
    gates = {
        node: Condition(
            (Term(a), Term(b, round(random.normal(), 1) or 1)), random.integers(20), 1e-5
        )
        for node in range(7)
        for a, b in [random.permutation(3)[:2].tolist()]
    }
    rules, row = numbered(gates, *columns), random.integers(0, 21, 3).astype(np.float32)
    values = np.arange(8, dtype=np.float32)[:, None] % 2
    rules = replace(rules, splits=rules.splits._replace(values=values))
    tried = np.array([np.where(np.arange(3) == i, v, row) for i in range(3) for v in range(21)])
    own, *others = leaves_reached(gates, rules.splits.shape, np.r_[[row], tried]) % 2
    found, altered = smallest_change(rules, row), tried[np.not_equal(others, own)]
    if len(altered):
        assert np.abs(found.inputs - row).sum() == np.abs(altered - row).sum(axis=1).min()
    else:
        assert found is None or len(found.changes) > 1
