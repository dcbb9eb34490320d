"""The report as Markdown, as terminal text and as CSV."""

from collections import defaultdict

import polars as pl

from reports.overview import RUN_COLUMNS, SCORE_COLUMNS, Overview
from reports.tables import ABSENT, NOT_COMPARABLE, task_tables
from reports.text import escaped, markdown_table, plain_table


def as_markdown(overview: Overview) -> str:
    finished = overview.results.drop(*SCORE_COLUMNS).n_unique() if overview.results.height else 0
    method = f"the mean ± sample deviation over {overview.seeds} seeds"
    parts = [
        f"# {escaped(overview.name)}",
        f"{finished} of {overview.planned_runs} planned runs are finished. Scores are micro-F1 in "
        f"percent: {method if overview.seeds > 1 else 'one seed each'}. "
        f"A dash ({ABSENT}) marks a cell without a finished run.",
    ]
    for table in task_tables(overview):
        parts += [f"## {table.title}", markdown_table(table.rows, table.label_columns)]
    credits = [f"{note.name}: {note.credit}" for note in overview.datasets if note.credit]
    remarks = {**_caveats(overview), **overview.remarks, **_settings(overview), "Data": credits}
    for heading, sentences in remarks.items():
        if sentences:
            parts += [f"## {heading}", "\n".join(f"- {escaped(each)}" for each in sentences)]
    return "\n\n".join(parts) + "\n"


def as_text(overview: Overview) -> str:
    parts = [
        f"{table.title}\n{plain_table(table.rows, table.label_columns)}"
        for table in task_tables(overview)
    ]
    parts += [f"{title}:\n  " + "\n  ".join(lines) for title, lines in _caveats(overview).items()]
    return "\n\n".join(parts)


def as_csv(overview: Overview) -> str:
    # A spreadsheet would run a name that starts like a formula.
    names = [name for name, kind in RUN_COLUMNS.items() if kind == pl.String]
    results = overview.results.with_columns(pl.col(names).str.replace(r"^([=+\-@\t\r])", "'$1"))
    return results.write_csv(float_precision=4)


def _caveats(overview: Overview) -> dict[str, list[str]]:
    affected = defaultdict[str, dict[str, None]](dict)
    for (dataset, *_), caveats in overview.caveats.items():
        for caveat in caveats:
            affected[caveat][dataset] = None
    lines = [f"{', '.join(names)}: {caveat}." for caveat, names in affected.items()]
    heading = f"{NOT_COMPARABLE} Scores that are not comparable with published ones"
    return {heading: lines} if lines else {}


def _settings(overview: Overview) -> dict[str, list[str]]:
    names = ", ".join(note.name for note in overview.datasets if note.untuned)
    remark = "no settings were released, so the defaults are an untuned point of the paper's space"
    return {"Settings": [f"{names}: {remark}."] if names else []}
