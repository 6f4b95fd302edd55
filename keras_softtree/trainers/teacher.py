"""The model to distil from, and when to stop following it."""

import math

import keras

from keras_softtree.errors import InputError
from keras_softtree.layers.column_codes import behind_columns, table_fields
from keras_softtree.opening import find_model
from keras_softtree.runs import Run
from keras_softtree.scoring import headline, running_score
from keras_softtree.scoring.keras_predictor import KerasPredictor
from keras_softtree.trainers.given_models import call_on, fresh_copy
from keras_softtree.trainers.stopping import History
from keras_softtree.trainers.targets import TargetScaling
from keras_softtree.trainers.trainer import Job

_STANDARD_ERRORS = 2


class Teacher:
    """Distillation pulls a student towards its teacher, also from above. So it must end there.

    Attributes:
        model: The teacher, with its outputs standardised as the targets are.
    """

    def __init__(self, job: Job, scaling: TargetScaling) -> None:
        source, schema = job.settings.teacher, job.data.schema
        if isinstance(found := find_model(source), Run) and found.schema != schema:
            sizes = f" It takes {found.schema.input_shape}, and DATA has {schema.input_shape}."
            raise InputError(
                f"The teacher {source} has other inputs or classes than DATA."
                + sizes * (found.schema.input_shape != schema.input_shape)
            )
        model = fresh_copy(source)
        if table_fields(model)["columns"] != schema.columns:
            raise InputError("The teacher has other columns or categories than DATA.")
        outputs = call_on(behind_columns(model), inputs := keras.Input(schema.input_shape))
        if tuple(outputs.shape[1:]) != (schema.outputs,):
            raise InputError(
                f"The teacher's outputs have shape {outputs.shape[1:]}, not ({schema.outputs},)."
            )
        scale, offset = 1 / scaling.spread, -scaling.mean / scaling.spread
        standardised = keras.layers.Rescaling(scale.tolist(), offset.tolist())(outputs)
        self.model = keras.Model(inputs, standardised)

        self._figure = f"validation_{'error_percent' if schema.is_classification else 'rmse'}"
        self._clearly_better = 0.0
        if rows := job.data.validation:
            own = headline(running_score(KerasPredictor(model, schema), rows))
            spread = math.sqrt(own * (100 - own)) if schema.is_classification else own
            self._clearly_better = own - _STANDARD_ERRORS * spread / math.sqrt(len(rows))

    def is_outgrown(self, history: History) -> bool:
        """Whether the student has ever done clearly better on the validation rows."""
        return any(row.get(self._figure, math.inf) < self._clearly_better for row in history)
