"""From a job to a `RuleTree`: the search, the rounding, and then the leaves."""

import math
from collections.abc import Sequence

import keras
import numpy as np
from threadpoolctl import threadpool_limits

from keras_softtree.columns import Column
from keras_softtree.data import Split
from keras_softtree.defaults import MAX_RULE_OUTPUTS
from keras_softtree.errors import InputError
from keras_softtree.layers import RuleTree
from keras_softtree.models import assemble
from keras_softtree.scoring import Predictor
from keras_softtree.scoring.keras_predictor import KerasPredictor
from keras_softtree.trainers.classic import check_memory
from keras_softtree.trainers.features import NOTHING_TO_LEARN
from keras_softtree.trainers.growing import GrowingTrainer
from keras_softtree.trainers.rules.mean_bins import MeanBins
from keras_softtree.trainers.rules.rounding import rounded
from keras_softtree.trainers.rules.rows import Rows, pruned
from keras_softtree.trainers.rules.search import TreeSearch, greedy_tree
from keras_softtree.trainers.rules.terms import Features, candidates
from keras_softtree.trainers.trainer import Job
from keras_softtree.trees.conditions import Condition, Gates, leaves_reached, shape_of

_SEARCHED_ROWS = 100_000
_ERROR_COST = 1.5
_TERM_COST = 6.0
"""In variances of the noise. That is taken to be what CART leaves, or at least a share of all."""
_LEAST_NOISE = 0.02
_LEAST_COST_FOR_CLASSES = 4.0
"""A gate that puts only two more rows right does not pay."""


class RuleTrainer(GrowingTrainer):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        schema = job.data.schema
        if schema.is_image:
            raise InputError("The head 'rules' is for tables and feature vectors, not images.")
        if schema.outputs > MAX_RULE_OUTPUTS:
            raise InputError(
                f"Rules take up to {MAX_RULE_OUTPUTS} classes or targets, not {schema.outputs:,}."
            )
        check_memory(job, keras.layers.Identity())

    def grow(self) -> tuple[keras.Model, Predictor]:
        schema, split = self.job.data.schema, self.job.data.train
        sample = split.sample(_SEARCHED_ROWS)
        targets = sample.targets
        if schema.is_classification:
            targets = np.eye(schema.outputs)[targets]
        else:
            targets = targets - targets.mean(axis=0, dtype=np.float64)
            targets /= targets.std() or 1
        columns = schema.columns or [Column(str(index)) for index in range(schema.input_size)]
        bins = MeanBins(columns, codes := sample.inputs())
        error_cost = _ERROR_COST * schema.is_classification
        rows = Rows(bins.binned(codes), targets, _weights(sample), error_cost)
        # On products this small, more threads only wait for each other.
        with threadpool_limits(1, "blas"):
            gates = self._gates(rows, columns)
        final = {node: bins.on_categories(gate) for node, gate in gates.items()}
        layer = RuleTree(final, schema.outputs, name="rules")
        layer.values.assign(self._leaves(gates, bins).astype(np.float32))
        model = assemble(schema.input_shape, [layer])
        return model, KerasPredictor(model, schema)

    def _gates(self, rows: Rows, columns: Sequence[Column]) -> Gates:
        settings, schema = self.job.settings, self.job.data.schema
        fills = [_short_median(cells) for cells in rows.codes.T]
        if not (terms := candidates(rows, columns, fills)):
            raise InputError(NOTHING_TO_LEARN)
        features, plain = Features.of(terms, rows.codes), rows._replace(error_cost=0.0)
        greedy = greedy_tree(features, rows, settings.depth)
        noise = max(pruned(greedy, plain)[0], _LEAST_NOISE * plain.loss()) / len(rows.codes)
        cost = _TERM_COST * noise / math.sqrt(max(1, schema.outputs - 1))
        rows = rows._replace(
            term_cost=max(cost, _LEAST_COST_FOR_CLASSES * schema.is_classification)
        )
        search = TreeSearch(
            columns, fills, settings.max_terms, np.random.default_rng(settings.seed)
        )
        gates = pruned(rounded(search.best_tree(rows, settings.depth, {}), rows), rows)[1]
        # A tree needs a gate, even if none pays.
        any_gate = Condition((terms[0],), float(terms[0].values(rows.codes).min()))
        return gates or rounded({0: greedy.get(0, any_gate)}, rows)

    def _leaves(self, gates: Gates, bins: MeanBins) -> np.ndarray:
        """Rounded means, or the classes' shares with one more row that is like all the rows."""
        schema, split, shape = self.job.data.schema, self.job.data.train, shape_of(gates)
        batches = (bins.binned(codes) for codes, _ in split.batches(_SEARCHED_ROWS))
        leaves = np.concatenate([leaves_reached(gates, shape, codes) for codes in batches])
        weights = _weights(split)
        if schema.is_classification:
            counts = np.zeros((shape.num_leaves, schema.outputs))
            np.add.at(counts, (leaves, split.targets), weights)
            counts += counts.sum(axis=0) / counts.sum()
            return np.asarray(counts / counts.sum(axis=1, keepdims=True))
        targets = split.targets.astype(np.float64) - (schema.origin or 0)
        sizes, sums = Rows(leaves, targets, weights).totals(leaves, shape.num_leaves)
        return np.asarray(_short_mean(sums / sizes[:, None], targets.std(axis=0)))


def _weights(split: Split) -> np.ndarray:
    weights = np.ones(len(split)) if split.weights is None else split.weights.astype(np.float64)
    return np.asarray(weights / weights.mean())


@np.vectorize
def _short_mean(mean: float, spread: float) -> float:
    """A mean that is small beside the spread still keeps three digits."""
    return round(float(mean), _places(min(spread, abs(mean))))


def _short_median(cells: np.ndarray) -> float:
    if not len(cells := cells[~np.isnan(cells)].astype(np.float64)):
        return 0.0
    low, median, high = np.quantile(cells, [0.25, 0.5, 0.75], method="lower").tolist()
    return float(round(median, _places(high - low or cells.std())))


def _places(spread: float) -> int:
    """The decimals that give a value to within a hundredth of the spread."""
    return 2 - math.floor(math.log10(spread)) if spread else 7
