"""The export formats. Each is one file that writes, recognises and runs it, and one row.

They import their runtimes only when they are used, so that a TFLite file runs without TensorFlow.
"""

from keras_softtree.formats import savedmodel, tflite

FORMATS = {"savedmodel": savedmodel.FORMAT, "tflite": tflite.FORMAT}
