"""Reading a tree: its nodes on any data, one input's path, a report, and pruning."""

from keras_softtree.explain.asking import explain_input, why
from keras_softtree.explain.command import explain_run
from keras_softtree.explain.decision import Decision
from keras_softtree.explain.description import TreeDescription, describe_tree
from keras_softtree.explain.effects import Effects
from keras_softtree.explain.importance import feature_importance
from keras_softtree.explain.plotting import plot_decision, plot_tree
from keras_softtree.explain.pruning import Pruned, prune, prune_run
from keras_softtree.explain.report import write_report
from keras_softtree.explain.rules import export_rules
from keras_softtree.explain.text import export_text

__all__ = [
    "Decision",
    "Effects",
    "Pruned",
    "TreeDescription",
    "describe_tree",
    "explain_input",
    "explain_run",
    "export_rules",
    "export_text",
    "feature_importance",
    "plot_decision",
    "plot_tree",
    "prune",
    "prune_run",
    "why",
    "write_report",
]
