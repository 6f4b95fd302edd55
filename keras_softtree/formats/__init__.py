"""The export formats. Each is one file that writes, recognises and runs it, and one row.

They import their runtimes only when they are used, so that a TFLite file runs without TensorFlow.
"""

from keras_softtree.formats import onnx, savedmodel, tflite

# TFLite is last, since it takes any file for its own.
FORMATS = {"savedmodel": savedmodel.FORMAT, "onnx": onnx.FORMAT, "tflite": tflite.FORMAT}
