from pathlib import Path
from typing import Annotated

import typer

from softtree_cli import options


def explain(
    run: options.RunFolder,
    data: options.Data,
    out: Annotated[
        Path | None, typer.Option(help="The .html report to write. Without it, print the tree.")
    ] = None,
) -> None:
    """Show what each node of the tree does with DATA's test split."""
    from keras_softtree.explain import describe_tree, export_text, write_report
    from keras_softtree.explain.report import check_report_path

    if out is None:
        print(export_text(describe_tree(run, data)))
        return
    check_report_path(out)
    title = f"{run.resolve().name} on {Path(data).name or data}"
    write_report(describe_tree(run, data), out, title)
    print(f"Report: {out.resolve()}")
