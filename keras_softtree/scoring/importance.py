"""How much a model relies on each column of a table."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from keras_softtree.columns import sources
from keras_softtree.data import Split
from keras_softtree.data.labels import has_rare_class
from keras_softtree.data.store import RowStore
from keras_softtree.scoring.metrics import headline, running_score
from keras_softtree.scoring.predictor import Predictor, outputs_for

_ROWS = 2000
_MOST_COLUMNS = 50
_FEWEST_SCREENING_ROWS = 8


def shuffled_columns(predictor: Predictor, split: Split) -> dict[str, float]:
    """The rise in error when each column is shuffled, the largest first.

    With a rare class it is the balanced error. Shuffling each of many columns would cost their
    square, so past 50, the columns that move the outputs least are shuffled as one, and share
    that rise.
    """
    sample = split.sample(_ROWS)
    # A small table is shuffled several times over.
    sample = sample.subset(np.tile(np.arange(len(sample)), math.ceil(_ROWS / len(sample))))
    if split.has_classes and has_rare_class(np.bincount(split.targets)):
        sample = replace(sample, weights=1 / np.bincount(sample.targets)[sample.targets])
    places = {first.name: parts for first, parts in sources(predictor.schema.columns or ())}
    codes, random = sample.inputs(), np.random.default_rng(0)

    def error(names: Sequence[str]) -> float:
        changed, order = codes.copy(), random.permutation(len(codes))
        for name in names:
            changed[:, places[name]] = codes[order, places[name]]
        return headline(running_score(predictor, _with_codes(sample, changed)))

    names, before = list(places), error([])
    if len(names) > _MOST_COLUMNS:
        moves = _moves(predictor, sample, list(places.values()))
        names = [names[index] for index in np.argsort(-moves, kind="stable")]
    rises = {name: error([name]) - before for name in names[:_MOST_COLUMNS]}
    if rest := names[_MOST_COLUMNS:]:
        rises |= dict.fromkeys(rest, (error(rest) - before) / len(rest))
    return dict(sorted(rises.items(), key=lambda item: -item[1]))


def _moves(predictor: Predictor, sample: Split, places: list[slice]) -> np.ndarray:
    """How far the outputs of a few rows move when each column gets another row's cells."""
    count = max(_FEWEST_SCREENING_ROWS, _ROWS * _MOST_COLUMNS // len(places) // 4)
    few = sample.sample(count)
    codes, before = few.inputs(), outputs_for(predictor, few)
    others = sample.inputs(np.random.default_rng(1).permutation(len(sample))[: len(few)])
    moves, at_once = [], max(1, _ROWS // len(few))
    for start in range(0, len(places), at_once):
        changed = np.tile(codes, (len(own := places[start : start + at_once]), 1, 1))
        for rows, parts in zip(changed, own, strict=True):
            rows[:, parts] = others[:, parts]
        outputs = predictor(changed.reshape(-1, codes.shape[1])).outputs
        moves.append(np.abs(outputs.reshape(len(own), *before.shape) - before).mean(axis=(1, 2)))
    return np.concatenate(moves)


def _with_codes(split: Split, codes: np.ndarray) -> Split:
    return replace(split, store=RowStore.of(codes), rows=np.arange(len(codes)))
