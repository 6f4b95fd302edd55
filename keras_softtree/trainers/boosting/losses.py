"""The losses that boosting lowers. Scores and targets are `(outputs, rows)`.

A score is what the activation takes: a logit, the logarithm of a count, or the value itself.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from keras_softtree.scoring.metrics import pinball

_TINY = 1e-12


class Loss(ABC):
    """`prior_weight` is added to each leaf's curvature, which shrinks leaves with few rows."""

    prior_weight = 3.0

    @abstractmethod
    def constant(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`(outputs,)`: the best score for all rows."""

    @abstractmethod
    def by_row(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Each row's loss, which is never negative."""

    @abstractmethod
    def slopes(self, scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The negative gradient, and the curvature."""

    def steps(
        self, newton: np.ndarray, leaf: np.ndarray, residuals: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """`(outputs, leaves)`: how far each leaf should move, given Newton's step."""
        return newton

    def surprise(self, mean_loss: np.ndarray) -> np.ndarray:
        """A row's negative log-likelihood, up to a constant, when the noise's size is unknown."""
        return np.asarray(np.log(mean_loss + _TINY) / 2)


class SquaredError(Loss):
    def constant(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.asarray(np.average(targets, 1, weights))

    def by_row(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.asarray(np.square(scores - targets).mean(axis=0))

    def slopes(self, scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return targets - scores, np.ones_like(scores)


class CrossEntropy(Loss):
    """Targets are one-hot. Two classes have one output, for the second."""

    prior_weight = 1.0

    def constant(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        shares = (targets @ weights + 0.5) / (weights.sum() + 1)
        return np.asarray(special.logit(shares) if len(targets) == 1 else np.log(shares))

    def by_row(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        total = np.logaddexp(0, scores[0]) if len(scores) == 1 else special.logsumexp(scores, 0)
        return np.asarray(total - (scores * targets).sum(axis=0))

    def slopes(self, scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chances = special.expit(scores) if len(scores) == 1 else special.softmax(scores, 0)
        return targets - chances, chances * (1 - chances)

    def surprise(self, mean_loss: np.ndarray) -> np.ndarray:
        return mean_loss


class Poisson(Loss):
    def constant(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.asarray(np.log(np.average(targets, 1, weights) + _TINY))

    def by_row(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.asarray(special.kl_div(targets, np.exp(scores) + _TINY).mean(axis=0))

    def slopes(self, scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return targets - (means := np.exp(scores)), means

    def steps(
        self, newton: np.ndarray, leaf: np.ndarray, residuals: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Newton's step overshoots far when a leaf's counts are many times its prediction."""
        return np.where(newton > 0, np.log1p(np.abs(newton)), newton)


@dataclass(frozen=True)
class Quantile(Loss):
    level: float

    def constant(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.asarray(
            np.quantile(targets, self.level, 1, method="inverted_cdf", weights=weights)
        )

    def by_row(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.asarray(pinball(targets - scores, self.level).mean(axis=0))

    def slopes(self, scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.level - (targets < scores), np.ones_like(scores)

    def steps(
        self, newton: np.ndarray, leaf: np.ndarray, residuals: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """This loss has no curvature, so a leaf takes the quantile of its own residuals."""
        sizes = np.bincount(leaf, weights, newton.shape[1])
        wanted = np.cumsum(sizes) - (1 - self.level) * sizes
        steps = np.empty_like(newton)
        for output, own in enumerate(residuals):
            order = np.argsort(own)
            order = order[np.argsort(leaf[order], kind="stable")]
            places = np.searchsorted(np.cumsum(weights[order]), wanted).clip(max=len(order) - 1)
            steps[output] = own[order[places]]
        # A far quantile rests on the few rows beyond it.
        beyond = 2 * min(self.level, 1 - self.level) * sizes
        return np.asarray(steps * beyond / (beyond + self.prior_weight))

    def surprise(self, mean_loss: np.ndarray) -> np.ndarray:
        return np.asarray(np.log(mean_loss + _TINY))
