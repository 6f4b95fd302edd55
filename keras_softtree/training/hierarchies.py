"""The hierarchy that a run trains with: the user's, or one that a short first training finds."""

from dataclasses import replace

from keras_softtree.columns import distinct
from keras_softtree.data import Split
from keras_softtree.heads import HEADS
from keras_softtree.progress import bars_only, note
from keras_softtree.settings import OPTIONS
from keras_softtree.trainers.trainer import Job
from keras_softtree.trees.groups import Group, numbered, parse
from keras_softtree.trees.hierarchy import Hierarchy

_SHARE_OF_EPOCHS = 12
_ROWS, _ROWS_PER_CLASS = 10_000, 200


def hierarchy_for(job: Job) -> Hierarchy | None:
    """The job's hierarchy. A group of more than two is split by how alike its members are."""
    schema, asked = job.data.schema, job.settings.hierarchy
    if asked == "none":
        return None
    if schema.hierarchy is not None:
        return schema.hierarchy
    if asked == "induced":
        group = Group(tuple(range(schema.outputs)))
    else:
        group = numbered(parse(asked), distinct(schema.class_names or ()))
    if group.is_binary:
        return Hierarchy.of_group(group)

    from keras_softtree.conversion.induction import induce
    from keras_softtree.runtime import without_tf32

    trainer = HEADS["mlp"].trainer(_with_dense_head(job))
    note("Training a dense head briefly, to find which classes are alike.")
    with bars_only():
        model = trainer.train().model
    with without_tf32():
        return induce(model, _sample(job).batches(), group)


def _sample(job: Job) -> Split:
    return job.data.train.sample(max(_ROWS, _ROWS_PER_CLASS * job.data.schema.outputs))


def _with_dense_head(job: Job) -> Job:
    settings = job.settings
    own = set(HEADS[settings.head].options) - set(HEADS["mlp"].options)
    changes = {name: OPTIONS[name].off for name in (*own, "teacher", "patience")}
    changes |= {"hidden_units": 0, "epochs": max(1, settings.epochs // _SHARE_OF_EPOCHS)}
    data = replace(job.data, validation=None)
    if settings.backbone == "fast":  # It tells classes apart within a few dozen steps.
        data = replace(data, train=_sample(job))
    return Job(replace(settings, head="mlp", **changes), data, job.devices)
