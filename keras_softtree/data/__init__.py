"""Each kind of DATA, as one `Dataset` type."""

from keras_softtree.data.dataset import Dataset, Split
from keras_softtree.data.loading import load_dataset, load_inputs, load_split
from keras_softtree.data.schema import Schema

__all__ = ["Dataset", "Schema", "Split", "load_dataset", "load_inputs", "load_split"]
