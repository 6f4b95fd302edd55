"""Running a model over a split, and scoring what it returns."""

from keras_softtree.scoring.metrics import (
    always_the_same,
    headline,
    ranked_by,
    ranking,
    running_score,
    score,
)
from keras_softtree.scoring.predictor import Answers, Predictor
from keras_softtree.scoring.wording import cautions, summary

__all__ = [
    "Answers",
    "Predictor",
    "always_the_same",
    "cautions",
    "headline",
    "ranked_by",
    "ranking",
    "running_score",
    "score",
    "summary",
]
