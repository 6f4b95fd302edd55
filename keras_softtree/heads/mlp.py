"""One hidden layer, or a plain dense head."""

from typing import Any

from keras_softtree.heads.head import GRADIENT_OPTIONS, Head
from keras_softtree.recipes.rules import always
from keras_softtree.trainers.trainer import Job, Trainer


def _trainer(job: Job) -> Trainer:
    from keras_softtree.models import mlp_head
    from keras_softtree.trainers.gradient import GradientTrainer
    from keras_softtree.trainers.preprocessing import fit_preprocessing

    def head(features: Any) -> Any:
        schema, hidden = job.data.schema, job.settings.hidden_units
        return mlp_head(features, hidden, schema.outputs, softmax=schema.is_classification)

    return GradientTrainer(job, fit_preprocessing(job, "scaled"), head)


HEAD = Head(
    options=(*GRADIENT_OPTIONS, "hidden_units"),
    defaults=(always(hidden_units=32),),
    search_axes=("z_dim",),
    trainer=_trainer,
)
