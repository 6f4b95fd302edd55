"""Fine-tuning: first the head on the frozen backbone, and from there the whole model."""

from pathlib import Path
from typing import Any

import keras

from keras_softtree.progress import bars_only, note
from keras_softtree.scoring import ranking, score, summary
from keras_softtree.scoring.keras_predictor import KerasPredictor
from keras_softtree.trainers.trainer import Job, TrainingResult


class FineTuner:
    """Keeps the frozen model, unless the fine-tuned one is at least as good on validation rows.

    The first stage is quick and follows from the seed, so a resumed run does it again.

    Args:
        job: What to train.
        frozen: The `FrozenTrainer` of the first stage.
        whole: The `GradientTrainer` of the second.
    """

    def __init__(self, job: Job, frozen: Any, whole: Any) -> None:
        self.job, self._frozen, self._whole = job, frozen, whole

    def restore(self, checkpoint: Path) -> int:
        return int(self._whole.restore(checkpoint))

    def plan(self) -> str:
        return f"The head comes first, on the frozen backbone. Then: {self._whole.plan()}"

    def blank_model(self) -> keras.Model:
        return self._whole.blank_model()

    def train(self, folder: Path | None = None, tensorboard: bool = False) -> TrainingResult:
        validation = self.job.data.validation
        assert validation is not None
        with bars_only():
            first = self._frozen.train()
        before = score(first.predictor, first.for_predictor(validation))
        note(f"With the backbone frozen: validation {summary(before)}.")
        if not self._whole.position.step:
            head, whole = (each.learner.readable.model for each in (self._frozen.head, self._whole))
            for trained, new in zip(head.layers[1:], whole.layers[2:], strict=True):
                new.set_weights(trained.get_weights())

        second: TrainingResult = self._whole.train(folder, tensorboard)
        predictor = KerasPredictor(second.model, self.job.data.schema)
        second = second._replace(predictor=predictor, seconds=first.seconds + second.seconds)
        if ranking(score(predictor, validation)) <= ranking(before):
            return second
        note("Fine-tuning did worse on the validation rows, so the backbone stays as it was.")
        return first._replace(history=second.history, seconds=second.seconds, kept_epoch=0)
