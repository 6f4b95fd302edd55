from pathlib import Path
from typing import Annotated, Any

import typer

from keras_softtree.formats import FORMATS
from keras_softtree.settings import one_of
from softtree_cli import options
from softtree_cli.output import print_cautions

Format: Any = one_of(*FORMATS)
Quantization: Any = one_of(*{q: None for kind in FORMATS.values() for q in kind.tolerances if q})


def export(
    run: options.KerasModel,
    format: Annotated[Format, typer.Option(help="The target runtime.")],
    out: Annotated[Path, typer.Option(help="The folder of a model's versions, or the file.")],
    quantize: Annotated[Quantization | None, typer.Option(help="For TFLite.")] = None,
    routing: options.Routing = None,
    data: Annotated[
        str | None, typer.Option(help="DATA to score on, and to calibrate int8.")
    ] = None,
    scores_only: Annotated[
        bool, typer.Option("--scores-only", help="One TFLite output, as MediaPipe needs.")
    ] = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a TFLite or ONNX export.")
    ] = False,
    class_names: options.ClassNames = None,
    white: options.White = None,
    target: options.Target = None,
) -> None:
    """Export a model for TF Serving, TFLite or ONNX Runtime, and check the result."""
    from keras_softtree.export import export as export_model
    from keras_softtree.scoring import summary

    report = export_model(
        run,
        out,
        format,
        quantize=quantize,
        routing=routing,
        data=data,
        class_names=options.words(class_names) or None,
        white=white,
        target=target,
        scores_only=scores_only,
        overwrite=overwrite,
    )
    print(f"Exported to {report.path}")
    print(f"Size: {report.size_bytes / 1000:,.0f} kB")
    print(f"Largest difference from Keras: {report.largest_difference:.2g}")
    print(f"Latency for one row: {report.latency_ms:.3f} ms")
    if report.before and report.after:
        before, after = summary(report.before), summary(report.after)
        print(f"On {report.after['rows']:,} rows: {before} before, {after} after")
        print_cautions(report.after)
