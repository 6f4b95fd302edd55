"""Size, test error and latency of every export format: RUN DATA"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import tensorflow as tf
from measuring import in_turn, print_table

from keras_softtree.data import load_inputs
from keras_softtree.export import export
from keras_softtree.opening import open_predictor
from keras_softtree.runs import Run

FORMATS = {
    "SavedModel": {"format": "savedmodel"},
    "TFLite float32": {"format": "tflite"},
    **{f"TFLite {q}": {"format": "tflite", "quantize": q} for q in ("float16", "dynamic", "int8")},
    "TFLite int8, one path": {"format": "tflite", "quantize": "int8", "routing": "hard"},
}

if __name__ == "__main__":
    run, data = Run(sys.argv[1]), sys.argv[2]
    row = load_inputs(data, run.schema).inputs(slice(1))
    with tempfile.TemporaryDirectory() as scratch:
        reports = {k: export(run, Path(scratch, k), data=data, **how) for k, how in FORMATS.items()}
        runtimes = {k: open_predictor(r.path).runtime for k, r in reports.items()}
        calls = {k: partial(runtime, {"inputs": row}) for k, runtime in runtimes.items()}
        compiled = tf.function(lambda x: run.model(x))
        ms = in_turn({"Keras": lambda: compiled(row).numpy(), **calls})
    print(
        f"Keras: error {reports['SavedModel'].before['error_percent']:.2f}%, {ms['Keras']:.3f} ms"
    )
    print_table(
        [
            {
                "Format": name,
                "Size, kB": round(report.size_bytes / 1000),
                "Test error, %": report.after["error_percent"],
                "Largest difference": f"{report.largest_difference:.0e}",
                "Latency, ms": f"{ms[name]:.3f}",
                "Times as fast as Keras": ms["Keras"] / ms[name],
            }
            for name, report in reports.items()
        ]
    )
