"""What a finished search shows: a ranked table, a plot, and its best run."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from keras_softtree import files
from keras_softtree.data import Split
from keras_softtree.opening import open_predictor
from keras_softtree.runs import Run, run, writing
from keras_softtree.scoring import ranked_by, ranking, score
from keras_softtree.search import trials
from keras_softtree.search.space import SearchPlan
from keras_softtree.training.finishing import score_last_rows

TABLE = "trials.csv"
PLOT = "scores.png"
BEST = "best"


def ranked(folder: Path) -> list[dict[str, Any]]:
    """One row for each trial, best first and failures last."""

    def order(item: tuple[Path, dict[str, Any]]) -> tuple[float, ...]:
        figures = item[1].get("validation")
        return (0, *ranking(figures), item[0].name != trials.DEFAULTS) if figures else (1,)

    ended = trials.ended(folder)
    axes = {name: None for record in ended.values() for name in record["values"]}
    return [
        {
            "rank": rank if "validation" in record else None,
            **axes | (record["values"] or _chosen_by_recipe(path, axes)),
            "score": round(own[ranked_by(own)], 6) if (own := record.get("validation")) else None,
            "weights": record.get("weights"),
            "seconds": round(record["seconds"], 1) if "seconds" in record else None,
            "trial": path.name,
            "cause": record.get("cause"),
        }
        for rank, (path, record) in enumerate(sorted(ended.items(), key=order), 1)
    ]


def _chosen_by_recipe(trial: Path, axes: Iterable[str]) -> dict[str, Any]:
    started = (trial / trials.RUN / run.RECORD).exists()
    settings = Run(trial / trials.RUN).settings if started else {}
    return {name: settings.get(name) for name in axes}


def check_best(folder: Path) -> None:
    writing.check_destination(folder / BEST, run.RECORD, reuse=True, choices="")


def write_best(folder: Path, trial: str, plan: SearchPlan, test: Split | None) -> None:
    """Copy the winner to `best/`. It is the only trial that is scored on the test split."""
    winner = Run(folder / trials.TRIALS / trial / trials.RUN)
    figures = {"test": score(open_predictor(winner), test)} if test else {}
    if winner.settings.get("last_rows"):
        values = trials.ended(folder)[winner.path.parent]["values"]
        figures |= score_last_rows(plan.dataset, plan.settings_for(values))
    with writing.locked(folder / BEST):
        check_best(folder)
        with writing.replacing(folder / BEST) as draft:
            files.write_json(draft / run.METRICS, winner.metrics | figures | {"trial": trial})
            names = (run.RECORD, run.HISTORY, run.CURVES, run.ROWS, run.MODEL)
            writing.copy_files(winner.path, draft, names)


def draw_scores(folder: Path, rows: list[dict[str, Any]], axes: list[str], label: str) -> None:
    from matplotlib.figure import Figure

    good = [row for row in rows if row["score"] is not None]
    defaults = [row["score"] for row in good if row["trial"] == trials.DEFAULTS]
    good = [row for row in good if row["trial"] != trials.DEFAULTS]
    scores = [row["score"] for row in good]
    figure = Figure(figsize=(1 + 3 * len(axes), 3.5), layout="constrained")
    panels = figure.subplots(1, len(axes), sharey=True, squeeze=False)[0]
    for panel, name in zip(panels, axes, strict=True):
        values = sorted({row[name] for row in good})
        places = [values.index(row[name]) for row in good]
        panel.scatter(places, scores, alpha=0.6)
        panel.scatter(places[:1], scores[:1], marker="*", s=220, color="tab:orange", label="best")
        for level in defaults:
            panel.axhline(level, color="grey", linestyle="--", label="defaults")
        panel.set_xticks(range(len(values)), list(map(str, values)), parse_math=False)
        panel.set(xlabel=name, xlim=(-0.5, max(1, len(values)) - 0.5))
        panel.grid(axis="y", alpha=0.3)
    panels[0].set_ylabel(label)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right")
    with files.atomic_write(folder / PLOT) as draft:
        figure.savefig(draft, dpi=90)
