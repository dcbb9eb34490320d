"""What a report is made from."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

RUN_COLUMNS = {"dataset": pl.String, "model": pl.String, "strategy": pl.String, "seed": pl.Int64}
SCORE_COLUMNS = {
    "split": pl.String,
    "metric": pl.String,
    "precision": pl.Float64,
    "recall": pl.Float64,
    "f1": pl.Float64,
}


@dataclass
class DatasetNote:
    name: str
    task: str
    metrics: list[str]
    """Those that the tables show."""
    credit: str | None = None
    untuned: bool = False
    """The paper used it, but its settings were never released."""


@dataclass
class Overview:
    name: str
    split: str
    seeds: int
    rows: list[dict[str, str]]
    """Each table row's model, strategy and axes, spelled as in `results`."""
    datasets: list[DatasetNote]
    results: pl.DataFrame
    planned_runs: int
    remarks: dict[str, list[str]]
    """Lists of plain sentences under their headings."""
    caveats: dict[tuple[str, ...], list[str]] = field(default_factory=dict)
    """By dataset and row: why the scores cannot be compared with published ones."""


def results_table(records: list[dict[str, Any]], axes: list[str]) -> pl.DataFrame:
    schema = {**RUN_COLUMNS, **SCORE_COLUMNS, **dict.fromkeys(axes, pl.String)}
    return pl.DataFrame(records, schema=schema)
