"""Gates as rules, in the columns' own names and units."""

from typing import NamedTuple

import numpy as np

from keras_softtree.calendar_parts import NAMES
from keras_softtree.explain.tree_model import TreeModel
from keras_softtree.layers.table_features import Feature
from keras_softtree.trees.splits import PooledSplits, ThresholdSplits
from keras_softtree.trees.statistics import rows_by_node

_MOST_TERMS = 5
_GOOD_AGREEMENT = 0.95


class Rule(NamedTuple):
    """When a row goes left."""

    condition: str
    agreement: float = 1.0
    """The share of the gate's rows that the condition sends the way that the gate does."""

    def __str__(self) -> str:
        rough = f" (true to {self.agreement:.1%} of its rows)" if self.agreement < 1 else ""
        return f"left if {self.condition}{rough}"


def gate_rules(source: TreeModel, features: np.ndarray, leaf: np.ndarray) -> dict[int, Rule]:
    """The rule of each gate that these rows reach, by node number."""
    rows, splits = rows_by_node(source.shape, leaf), source.splits
    gates = {node: place for place, node in enumerate(source.shape.gate_nodes) if node in rows}
    if isinstance(splits, PooledSplits):  # They are not linear in the columns.
        return {}
    if isinstance(splits, ThresholdSplits):
        has_gaps = np.isnan(features).any(axis=0)
        return {node: threshold_rule(source, splits, at, has_gaps) for node, at in gates.items()}
    kernel, bias = (np.asarray(weight, np.float64) for weight in (splits.kernel, splits.bias))
    return {
        node: _soft_rule(source, features[rows[node]], kernel[:, place], bias[place])
        for node, place in gates.items()
        if 2 * node + 1 in rows and 2 * node + 2 in rows
    }


def threshold_rule(
    source: TreeModel, splits: ThresholdSplits, gate: int, has_gaps: np.ndarray
) -> Rule:
    index, threshold = splits.feature[gate], splits.threshold[gate]
    feature = source.terms[index]
    if feature.kind != "raw":
        return Rule(_flag(source, feature, holds=False))
    name = source.input_name(feature.column)
    if threshold == np.inf:
        return Rule(f"{name} is not missing")
    gaps = " or is missing" if splits.missing_left[gate] and has_gaps[index] else ""
    columns, sign = source.schema.columns, "≤" if splits.ties_left else "<"
    if columns and columns[feature.column].part in NAMES:  # The last month or day that goes left.
        threshold, sign = np.floor(threshold) if splits.ties_left else np.ceil(threshold) - 1, "≤"
    limit = columns[feature.column].text(threshold) if columns else f"{threshold:.7g}"
    return Rule(f"{name} {sign} {limit}{gaps}")


def _soft_rule(source: TreeModel, features: np.ndarray, weights: np.ndarray, bias: float) -> Rule:
    """A gate weighs every column. Keep the fewest terms that nearly always give its answer."""
    terms, features = source.terms, features.astype(np.float64)
    logits = features @ weights + bias
    scale, centre = np.array([(term.scale, term.centre) for term in terms]).T
    values, slopes = features * scale + centre, weights / scale
    strongest = np.argsort(-np.abs(weights) * features.std(axis=0), kind="stable")

    def with_terms(count: int) -> Rule:
        kept = strongest[:count]
        first = slopes[kept[0]]
        factors = np.array([float(f"{slope / first:.3g}") for slope in slopes[kept]])
        sums = values[:, kept] @ factors
        # The terms that are left out count as their mean over these rows.
        limit = _rounded(sums.mean() - logits.mean() / first, sums.std())
        goes_left = sums >= limit if first > 0 else sums <= limit
        agreement = float(np.mean(goes_left == (logits >= 0)))
        if count == 1 and terms[kept[0]].kind != "number" and 0 < limit < 1:
            return Rule(_flag(source, terms[kept[0]], holds=first > 0), agreement)
        names = [_term(source, terms[index]) for index in kept]
        rest = "".join(
            f" {'+' if factor > 0 else '-'} {abs(factor):g} * {name}"
            for factor, name in zip(factors[1:], names[1:], strict=True)
        )
        return Rule(f"{names[0]}{rest} {'≥' if first > 0 else '≤'} {limit:.10g}", agreement)

    rules = [with_terms(count + 1) for count in range(min(_MOST_TERMS, len(terms)))]
    # At a lopsided gate, even a rule that sends every row one way is nearly always right.
    smaller_side = min(np.mean(logits >= 0), np.mean(logits < 0))
    enough = max(_GOOD_AGREEMENT, 1 - float(smaller_side) / 4)
    return max(rules, key=lambda rule: min(rule.agreement, enough))


def _rounded(value: float, spread: float) -> float:
    """To about a hundredth of the spread."""
    return round(float(value), 2 - int(np.floor(np.log10(spread or 1))))


def _term(source: TreeModel, feature: Feature) -> str:
    assert source.schema.columns is not None
    column = source.schema.columns[feature.column]
    if feature.kind != "number":
        return f"[{_flag(source, feature, holds=True)}]"
    if column.part == "trend":
        return f"[days from {column.text(0)} to {column.name}]"
    return f"({column.name} - {column.origin:.15g})" if column.origin else column.title


def _flag(source: TreeModel, feature: Feature, holds: bool) -> str:
    assert source.schema.columns is not None
    column = source.schema.columns[feature.column]
    value = "missing" if feature.kind == "missing" else column.text(feature.low)
    return f"{column.title} is {'' if holds else 'not '}{value}"
