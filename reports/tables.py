"""A table per task: the mean and sample deviation of F1 over seeds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import polars as pl

from reports.overview import Overview

ABSENT, NOT_COMPARABLE = "–", "†"

TASK_TITLES = {
    "ner": "Named entity recognition",
    "re": "Relation extraction",
    "ee": "Event extraction",
    "aste": "Aspect sentiment triplets",
    "asqp": "Aspect sentiment quads",
}


@dataclass
class Table:
    title: str
    rows: list[list[str]]
    label_columns: int


def task_tables(overview: Overview) -> Iterator[Table]:
    labels = list(overview.rows[0])
    keys = ["dataset", "metric", *labels]
    f1 = pl.col("f1")
    summary = (
        overview.results.filter(split=overview.split)
        .group_by(keys)
        .agg(f1.mean().alias("mean"), f1.std().alias("deviation"), pl.len().alias("seeds"))
    )
    found = {tuple(row[: len(keys)]): row[len(keys) :] for row in summary.iter_rows()}

    def cell(dataset: str, metric: str, row: Iterable[str]) -> str:
        if (key := (dataset, metric, *row)) not in found:
            return ABSENT
        mean, deviation, seeds = found[key]
        parts = [f"{mean:.2f}"]
        parts += [f"± {deviation:.2f}"] if seeds > 1 else []
        parts += [f"({seeds} of {overview.seeds} seeds)"] if seeds < overview.seeds else []
        return " ".join(
            [*parts, NOT_COMPARABLE] if overview.caveats.get((dataset, *row)) else parts
        )

    for task, title in TASK_TITLES.items():
        datasets = [note for note in overview.datasets if note.task == task]
        if not datasets:
            continue
        metrics = datasets[0].metrics
        names = {metric: metric.removesuffix("_f1").replace("_", " ") for metric in metrics}
        columns = [(note, metric) for note in datasets for metric in metrics]
        header = [
            f"{note.name} {names[m]}" if len(metrics) > 1 else note.name for note, m in columns
        ]
        body = [
            [*row.values(), *(cell(note.name, metric, row.values()) for note, metric in columns)]
            for row in overview.rows
        ]
        heading = f"{title}: {' and '.join(names.values())} F1 on {overview.split}"
        yield Table(heading, [[*labels, *header], *body], len(labels))
