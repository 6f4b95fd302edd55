import json

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_softtree import InputError
from keras_softtree.trees.groups import Group
from keras_softtree.trees.hierarchy import Hierarchy
from keras_softtree.trees.questions import Questions

NAMES = ["T-shirt", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag"]
NAMES += ["Ankle boot"]
OWN = {
    "footwear": ["Sandal", "Sneaker", "Ankle boot"],
    "other": ["Bag", {"tops": ["T-shirt", "Shirt", "Pullover", "Coat"]}, "Trouser", "Dress"],
}


def test_gates_are_worded_by_their_sides_or_by_the_users_names():
    induced = Questions(Hierarchy.read([[5, [7, 9]], [1, [8, [[6, [2, 4]], [0, 3]]]]]), NAMES)
    assert [induced.question(gate) for gate in (0, 1, 4)] == [
        "Sandal, Sneaker, Ankle boot, or the rest?",
        "Sandal, or Sneaker, Ankle boot?",
        "Sneaker or Ankle boot?",
    ]
    named = Questions(Hierarchy.read(OWN, NAMES), NAMES)
    assert [named.question(gate) for gate in (0, 2)] == [
        "footwear or other?",
        "Bag, tops, or Trouser, Dress?",
    ]
    long = Questions(Hierarchy.read([[0, 1], 2]), [letter * 30 for letter in "abc"])
    assert long.question(0) == f"{'a' * 19}…, {'b' * 19}…, or {'c' * 30}?"
    many = Questions(Hierarchy.read(list(range(100))), [f"c{k}" for k in range(100)])
    assert many.question(0) == "c8, c25, c41 and 47 more, or c58, c75, c91 and 47 more?"
    assert (
        Questions(Hierarchy.read([[0, 1, 2, 3, 4], 5]), NAMES).question(0) == "Sandal, or the rest?"
    )


@pytest.mark.parametrize(
    ("hierarchy", "least", "title", "chance"),
    [
        ([[5, [7, 9]], [0, 1, 2, 3, 4, 6, 8]], 0.45, "Sneaker", 0.5),
        ([[5, [7, 9]], [0, 1, 2, 3, 4, 6, 8]], 0.9, "Sneaker or Ankle boot", 0.95),
        ([[5, [7, 9]], [0, 1, 2, 3, 4, 6, 8]], 0.98, "Sandal, Sneaker or Ankle boot", 0.99),
        (OWN, 0.9, "footwear", 0.99),
        (OWN, 1.0, "any class", 1),
    ],
)
def test_the_smallest_likely_group_by_hand(hierarchy, least, title, chance):
    questions = Questions(Hierarchy.read(hierarchy, NAMES), NAMES)
    row = np.array([[0, 0, 0, 0, 0, 0.04, 0, 0.5, 0.01, 0.45]], "float32")
    (place,), (found,) = questions.likely_groups(row, least)
    assert questions.title(questions.hierarchy.shape.nodes[place]) == title
    assert found == pytest.approx(chance)


@given(st.recursive(st.none(), lambda inner: st.lists(inner, min_size=1, max_size=5)), st.randoms())
def test_every_group_that_was_given_is_a_node(shape, random):
    shape = [shape, None]
    numbers = list(range(len(keras.tree.flatten(shape))))
    random.shuffle(numbers)
    groups = [nested := keras.tree.pack_sequence_as(shape, numbers)]

    def shuffled(members):
        return random.sample(range(len(members)), len(members)), [random.random() for _ in members]

    def as_group(part):
        return Group(tuple(map(as_group, part))) if isinstance(part, list) else part

    for group in groups:
        groups += [member for member in group if isinstance(member, list)]
    for hierarchy in (Hierarchy.read(nested), Hierarchy.of_group(as_group(nested), shuffled)):
        nodes = [set(hierarchy.classes_at(node).tolist()) for node in hierarchy.shape.nodes]
        assert all(set(keras.tree.flatten(group)) in nodes for group in groups)
        assert Hierarchy.read(json.loads(json.dumps(hierarchy.to_json()))) == hierarchy


def test_a_chain_of_classes_is_folded_to_thirty_levels():
    chain = Hierarchy.of_group(Group(tuple(range(99))), lambda members: (range(99), range(98)))
    assert (chain.shape.depth, chain.classes.tolist()) == (30, list(range(99)))


def deep(levels):
    return [0, 1] if levels == 1 else [levels, deep(levels - 1)]


@pytest.mark.parametrize(
    ("nested", "names", "message"),
    [
        (["a", "b"], "abc", "Missing: 'c'."),
        (["a", ["b", "c", "d"]], "abc", "Unknown: 'd'."),
        (["a", {"x": ["b", "c", "A"]}], "abc", "Repeated: 'a'."),
        ([0, 2], None, "Unknown: 2. Missing: 1."),
        (["a", "b"], None, "`class_names`"),
        ([0], None, "two classes"),
        ([0, 1, []], None, "empty"),
        ([0, 1.5], None, "1.5"),
        ([0, True], None, "True"),
        (deep(31), None, "30 levels"),
        (deep(400), None, "30 levels"),
        ("nope.json", None, "no file 'nope.json'"),
    ],
)
def test_a_bad_hierarchy_is_named(nested, names, message):
    with pytest.raises(InputError, match=message):
        Hierarchy.read(nested, names)


def test_an_accent_matches_in_either_form():
    assert Hierarchy.read(["tea", "cafe\u0301"], ["caf\u00e9", "tea"]).pairs == [1, 0]


def test_numbers_are_names_where_the_classes_have_such_names():
    names = ["1", "2", "3"]
    for nested in ([[3, 1], 2], [["3", "1"], "2"], [[2, 0], 1]):
        assert Hierarchy.read(nested, names).pairs == [[2, 0], 1]
    with pytest.raises(InputError, match=r"Unknown: 4\. Missing: '3'\."):
        Hierarchy.read([1, 2, 4], names)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(encoding, tmp_path):
    text = json.dumps(OWN, indent=2).replace("Ankle boot", " ankle  Boot").replace("\n", "\r\n")
    (tmp_path / "h.json").write_text(text, encoding)
    assert Hierarchy.read(tmp_path / "h.json", NAMES) == Hierarchy.read(OWN, NAMES)


@pytest.mark.parametrize(
    ("text", "message"),
    [('["a",\n"b",]', "line 2"), ('{"x": "a", "x": "b"}', "two groups named 'x'"), ('"a"', "list")],
)
def test_a_bad_file_is_named(text, message, tmp_path):
    (tmp_path / "h.json").write_text(text)
    with pytest.raises(InputError, match=message):
        Hierarchy.read(tmp_path / "h.json", "ab")
