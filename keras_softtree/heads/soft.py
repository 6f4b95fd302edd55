"""What the soft tree and the soft forest share."""

import math
from typing import Any

from keras_softtree.heads.head import GRADIENT_OPTIONS
from keras_softtree.recipes.rules import Case, always, raw, when
from keras_softtree.trainers.trainer import Job

OPTIONS = (
    *GRADIENT_OPTIONS,
    *("depth", "leaves", "keep_probability", "drop_mode", "l1", "l2"),
    *("path_loss", "temperature", "final_temperature"),
)


def raw_linear(case: Case) -> bool:
    return raw(case) and case.leaves == "linear"


def raw_constant(case: Case) -> bool:
    return raw(case) and case.leaves == "constant"


DEFAULTS = (
    always(depth=5, drop_mode="dropconnect"),
    when(raw_constant, weight_decay=0.02, dropout=0),
    when(
        lambda c: raw_constant(c) and not c.schema.is_table,
        learning_rate=lambda c: min(0.05, 0.3 / math.sqrt(c.schema.input_size)),
    ),
    # Gates that stay soft for longer give each leaf more rows to learn from.
    when(lambda c: raw_linear(c) and c.schema.is_image, temperature=3),
)


def make_layer(kind: Any, job: Job, features: int, **own: Any) -> Any:
    """A `SoftTree` or `SoftForest` with the job's settings, if it fits in memory."""
    from keras.regularizers import L1L2

    settings, schema = job.settings, job.data.schema
    shared = {
        "depth": settings.depth,
        "hierarchy": schema.hierarchy,
        "linear_leaves": settings.leaves == "linear",
        "num_classes" if schema.is_classification else "units": schema.outputs,
        "leaf_bias": job.recipe.leaf_bias or not schema.is_classification,
        "keep_probability": settings.keep_probability,
        "drop_mode": settings.drop_mode,
        "temperature": settings.temperature,
        "gate_regularizer": L1L2(settings.l1, settings.l2) if settings.l1 or settings.l2 else None,
        "memory_limit_gb": settings.memory_limit_gb,
        "name": settings.head,
    }
    layer = kind(**shared | own)
    layer.check_memory(features, settings.batch_size // settings.replicas)
    return layer
