"""Exports for TF Serving and TFLite, each checked in its own runtime."""

from keras_softtree.export.exporting import ExportReport, export
from keras_softtree.export.runtimes import ExportedPredictor

__all__ = ["ExportReport", "ExportedPredictor", "export"]
