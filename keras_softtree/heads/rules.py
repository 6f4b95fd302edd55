"""A hard tree with a few terms in each gate, which is its own rules."""

from keras_softtree.defaults import MAX_RULE_OUTPUTS
from keras_softtree.heads.head import Head
from keras_softtree.recipes.rules import always
from keras_softtree.trainers.trainer import Job, Trainer


def _trainer(job: Job) -> Trainer:
    from keras_softtree.trainers.rules.trainer import RuleTrainer

    return RuleTrainer(job)


HEAD = Head(
    options=("depth", "max_terms"),
    defaults=(always(depth=4, max_terms=3),),
    search_axes=("depth", "max_terms"),
    trainer=_trainer,
    suits=lambda schema: schema.is_table and schema.outputs <= MAX_RULE_OUTPUTS,
    has_rules=True,
)
