"""Running the tables of the paper, and setting our figures beside its own."""

from keras_softtree.reproduction.cells import Cell, table_cells
from keras_softtree.reproduction.running import Reproduction, reproduce

__all__ = ["Cell", "Reproduction", "reproduce", "table_cells"]
