"""Training a table's forest: the soft trees, then the hard ones, then their blend."""

import time
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np

from keras_softtree.data import Split
from keras_softtree.errors import InputError
from keras_softtree.layers import BoostedForest, ObliviousTrees, TableFeatures
from keras_softtree.layers.oblivious_trees import Oblivious
from keras_softtree.models import assemble
from keras_softtree.progress import note
from keras_softtree.trainers.boosting import losses
from keras_softtree.trainers.boosting.bins import Bins
from keras_softtree.trainers.boosting.blending import USUAL_SHARE, blend
from keras_softtree.trainers.boosting.monotone import column_directions
from keras_softtree.trainers.boosting.questions import DEPTH
from keras_softtree.trainers.boosting.rounds import Booster, Rows
from keras_softtree.trainers.features import fit_features
from keras_softtree.trainers.gradient import GradientTrainer
from keras_softtree.trainers.targets import TargetScaling
from keras_softtree.trainers.trainer import Job, TrainingResult

_BINNED_ROWS = 200_000
_BLENDED_ROWS, _BLENDED_VALUES = 10_000, 200_000


class BoostedTrainer:
    """Checkpoints, callbacks and the history are those of the soft trees."""

    def __init__(self, job: Job, head: Callable[..., keras.Layer]) -> None:
        settings, data = job.settings, job.data
        self.job, self._directions = job, column_directions(settings.monotone, data.schema)
        _check_memory(job)
        # A soft gate cannot be kept monotone, so those columns are left to the hard trees.
        features = [
            feature._replace(low=0, high=0, centre=0, scale=1)
            if self._directions[feature.column] and feature.kind == "number"
            else feature
            for feature in fit_features(data.train, data.schema, "few_bins")
        ]
        self._soft = GradientTrainer(job, lambda: TableFeatures(features, name="features"), head)
        self._scaling, self._loss = TargetScaling.of(data, settings.loss), _loss_of(job)

    def restore(self, checkpoint: Path) -> int:
        return self._soft.restore(checkpoint)

    def plan(self) -> str:
        rounds, classes = self.job.settings.boosting_rounds, self.job.data.schema.class_names
        plan = f"{self._soft.plan()} Then up to {rounds:,} rounds of boosting."
        if classes and self._directions.any():
            return f"{plan} Up and down are said of the probability of '{classes[1]}'."
        return plan

    def blank_model(self) -> keras.Model:
        """The hard trees have no shape until they are grown."""
        return self._joined(self._soft.blank_model(), self._grow())

    def train(self, folder: Path | None = None, tensorboard: bool = False) -> TrainingResult:
        result, began = self._soft.train(folder, tensorboard), time.monotonic()
        a, b = self._shares = self._factors(result.model, trees := self._grow())
        note(f"Kept {len(trees.values):,} hard trees. The soft ones count for {a / (a + b):.0%}.")
        for weight in result.model.layers[-1].leaves.weights:
            weight.assign(a * weight)
        model = self._joined(result.model, self._blended(trees))
        return result._replace(model=model, seconds=result.seconds + time.monotonic() - began)

    def refit_leaves(self, model: keras.Model) -> None:
        """After `train`, let the hard trees' leaves learn from the validation rows too.

        That lowers the loss on new rows, but the validation rows are no longer a fair test.
        """
        if (data := self.job.data).validation:
            trees = self._blended(self._booster.refit(self._rows(data.train, data.validation)))
            model.layers[-1].hard.set_weights(ObliviousTrees.of(trees).get_weights())

    def _grow(self) -> Oblivious:
        settings, data = self.job.settings, self.job.data
        bins = Bins(data.schema.columns or (), data.train.sample(_BINNED_ROWS).inputs())
        train, rounds = self._rows(data.train), settings.boosting_rounds
        self._booster = Booster(bins, train, self._loss, self._directions, rounds)
        held = self._rows(data.validation) if data.validation else None
        return self._booster.grow(held, settings.seed)

    def _blended(self, trees: Oblivious) -> Oblivious:
        """Their part of `constant + a * (soft - constant) + b * hard`, in the targets' units."""
        factor, offset = (own[: len(trees.offset)] for own in self._scaling.of_scores)
        (a, b), constant = self._shares, trees.offset * factor + offset
        return trees._replace(values=b * factor * trees.values, offset=(1 - a) * constant)

    def _factors(self, soft_model: keras.Model, trees: Oblivious) -> tuple[float, float]:
        usual, start = 0.0 if self._directions.any() else USUAL_SHARE, trees.offset
        if not (validation := self.job.data.validation):
            return usual, 1 - usual
        count = min(_BLENDED_ROWS, _BLENDED_VALUES // len(start) + 1)
        rows, (_, features, *_, forest) = self._rows(validation.sample(count)), soft_model.layers
        factor, offset = self._scaling.of_scores
        soft = (np.asarray(forest.mix(features(rows.codes), False, False).value) - offset) / factor
        soft = np.diff(soft) if soft.shape[1] > len(start) else soft
        hard = np.asarray(ObliviousTrees.of(trees)(rows.codes))
        return blend((soft - start).T, (hard - start).T, start[:, None], rows, self._loss, usual)

    def _rows(self, *splits: Split) -> Rows:
        schema, targets = self.job.data.schema, np.concatenate([own.targets for own in splits])
        if schema.is_classification:
            targets = targets == np.arange(schema.outputs == 2, schema.outputs)[:, None]
        else:
            targets = np.asarray(self._scaling.standardise(targets)).T
        weights = np.concatenate(
            [np.ones(len(own)) if own.weights is None else own.weights for own in splits]
        )
        codes = [own.inputs() for own in splits]
        return Rows(
            np.concatenate(codes) if len(codes) > 1 else codes[0],  # A table may be large.
            np.ascontiguousarray(targets, np.float32),
            (weights / weights.mean()).astype(np.float32),
        )

    def _joined(self, soft_model: keras.Model, trees: Oblivious) -> keras.Model:
        _, features, *_, forest = soft_model.layers
        forest.name = "soft"
        layer = BoostedForest(
            features, forest, ObliviousTrees.of(trees, name="hard"), name="forest"
        )
        return assemble(self.job.data.schema.input_shape, [layer])


def _loss_of(job: Job) -> losses.Loss:
    if job.data.schema.is_classification:
        return losses.CrossEntropy()
    if job.settings.loss == "quantile":
        return losses.Quantile(job.settings.quantile)
    return losses.Poisson() if job.settings.loss == "poisson" else losses.SquaredError()


def _check_memory(job: Job) -> None:
    settings, schema, rows = job.settings, job.data.schema, len(job.data.train)
    values = 8 * rows + 3 * 2**DEPTH * settings.boosting_rounds
    needed = (4 * values * schema.outputs + 5 * rows * schema.input_size) / 1e9
    if needed > settings.memory_limit_gb:
        raise InputError(
            f"Boosting needs all {rows:,} rows in memory: {needed:.3g} GB, past the limit of "
            f"{settings.memory_limit_gb:g} GB. Use `boosting_rounds=0`, or raise `memory_limit_gb`."
        )
