"""Classify the rows of an .npy file with only ai-edge-litert and NumPy: MODEL.tflite ROWS.npy"""

import sys
import zipfile

import numpy as np
from ai_edge_litert.interpreter import Interpreter

model, rows = sys.argv[1:]
with zipfile.ZipFile(model) as attachments:
    names = attachments.read("labels.txt").decode().splitlines()

run = Interpreter(model_path=model).get_signature_runner()
outputs = run(inputs=np.load(rows).astype(np.float32))
for index, probabilities in zip(outputs["class_index"], outputs["probabilities"], strict=True):
    print(f"{probabilities[index]:.6f} {names[index]}")
