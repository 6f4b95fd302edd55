"""A table of the paper with our figures beside it, read from the finished runs."""

import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_softtree import files
from keras_softtree.reproduction.cells import Cell
from keras_softtree.runs import Run, run
from keras_softtree.training import Settings

RUNS = "runs"
UNRUN = "unrun"


def run_folder(folder: Path, cell: Cell, settings: Settings) -> Path:
    """Runs that were trained differently are kept apart, and never averaged."""
    training = (settings.recipe or "default") + (
        f"_{settings.epochs}-epochs" if settings.epochs else ""
    )
    training += "_mixed-precision" if settings.mixed_precision else ""
    return folder / RUNS / training / cell.name / f"seed{settings.seed}"


def check_outputs(folder: Path, table: int) -> None:
    """Refuse to replace a user's own files. Our CSV comes first, and vouches for all three."""
    written = folder / f"table{table}.csv"
    ours = written.is_file() and written.read_bytes().startswith(
        b"dataset,model,input,regularizer,"
    )
    for suffix in (".csv", ".md", ".png"):
        files.check_replaceable(written.with_suffix(suffix), "a table", lambda _: ours)


def write(folder: Path, table: int, cells: list[Cell]) -> list[dict[str, Any]]:
    check_outputs(folder, table)
    rows = [row for cell in cells for row in _rows(folder, cell)]
    files.write_csv(folder / f"table{table}.csv", rows)
    with files.atomic_write(folder / f"table{table}.md") as draft:
        draft.write_text(markdown(rows) + "\n", encoding="utf-8")
    _plot(folder / f"table{table}.png", rows, table)
    return rows


def markdown(rows: list[dict[str, Any]]) -> str:
    def figure(row: dict[str, Any], side: str) -> str:
        error, spread, top5 = (row[f"{side}_{name}"] for name in ("error", "std", "top5_error"))
        if error is None:
            return UNRUN
        text = f"{error:.2f}" if spread is None else f"{error:.2f} ± {spread:.2f}"
        return text if top5 is None else f"{text} (top-5 {top5:.2f})"

    return files.markdown_table(
        [
            {
                "Data": row["dataset"],
                "Model": row["model"],
                "Input": row["input"],
                "Regularizer": f"{row['regularizer']} {row['strength']}",
                "Paper, %": figure(row, "paper"),
                "Ours, %": figure(row, "our"),
                "Runs": row["runs"] or "",
                "Training": row["training"] if row["runs"] else "",
            }
            for row in rows
        ]
    )


def _rows(folder: Path, cell: Cell) -> Iterator[dict[str, Any]]:
    groups: dict[str, list[Run]] = {}
    for model in sorted(folder.glob(f"{RUNS}/*/{cell.name}/seed*/{run.MODEL}")):
        groups.setdefault(model.parents[2].name.replace("_", ", "), []).append(Run(model.parent))
    for training, runs in (groups or {UNRUN: []}).items():
        figures = [finished.metrics["test"] for finished in runs]
        errors = [test["error_percent"] for test in figures]
        top5 = [test.get("top5_error_percent", 0.0) for test in figures if cell.top5_error]
        yield {
            **{
                k: getattr(cell, k)
                for k in ("dataset", "model", "input", "regularizer", "strength")
            },
            "paper_error": cell.error,
            "paper_std": cell.spread,
            "paper_top5_error": cell.top5_error,
            "our_error": round(statistics.fmean(errors), 6) if errors else None,
            "our_std": round(statistics.stdev(errors), 6) if len(errors) > 1 else None,
            "our_top5_error": round(statistics.fmean(top5), 6) if top5 else None,
            "runs": len(runs),
            "seeds": " ".join(str(finished.settings["seed"]) for finished in runs),
            "training": training,
            "source": Path(runs[0].record["data"]["source"]).name if runs else None,
        }


def _plot(path: Path, rows: list[dict[str, Any]], table: int) -> None:
    from matplotlib.figure import Figure

    def distinct(name: str) -> list[str]:
        return list(dict.fromkeys(row[name] for row in rows))

    across = "strength" if table <= 3 else "input"
    datasets, models, columns = distinct("dataset"), distinct("model"), distinct(across)
    trainings = [training for training in distinct("training") if training != UNRUN]
    figure = Figure(figsize=(10, 0.8 + 2.8 * len(datasets)), layout="constrained")
    panels = dict(zip(datasets, figure.subplots(len(datasets), squeeze=False)[:, 0], strict=True))
    legend = {}
    for row in rows:
        panel, column = panels[row["dataset"]], columns.index(row[across])
        x = models.index(row["model"]) + 0.7 * ((column + 0.5) / len(columns) - 0.5)
        (legend["paper"],) = panel.plot(x, row["paper_error"], "o", color="grey", fillstyle="none")
        if row["runs"]:
            colour = f"C{trainings.index(row['training'])}"
            bar = panel.errorbar(x, row["our_error"], row["our_std"], fmt="o", color=colour)
            legend[f"ours: {row['training']}"] = bar.lines[0]
    for name, panel in panels.items():
        panel.set(title=name, ylabel="Test error, %")
        panel.set_xticks(range(len(models)), models)
        panel.grid(axis="y", alpha=0.3)
    figure.supxlabel(f"Within each model, from the left: {', '.join(columns)}", size=10)
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=3)
    with files.atomic_write(path) as draft:
        figure.savefig(draft, dpi=90)
