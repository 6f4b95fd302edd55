"""Running a model over a split, and scoring what it returns."""

from keras_softtree.scoring.metrics import headline, ranking, score, summary
from keras_softtree.scoring.predictor import Answers, KerasPredictor, Predictor

__all__ = ["Answers", "KerasPredictor", "Predictor", "headline", "ranking", "score", "summary"]
