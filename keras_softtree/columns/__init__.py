"""A table's columns, and the layer that takes them by name."""

from keras_softtree.columns.codes import ColumnCodes, behind_columns, columns_of, with_columns
from keras_softtree.columns.column import Column

__all__ = ["Column", "ColumnCodes", "behind_columns", "columns_of", "with_columns"]
