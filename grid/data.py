"""`python -m grid.data`: list, download and check datasets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from e2h_core.corpora import FORMATS, NAMES
from e2h_core.corpora.check import Findings, check_dataset, check_file
from e2h_core.corpora.folders import Folder
from e2h_core.errors import InputError
from e2h_core.records import SPLITS
from grid.cli import AsJson, DataDir, launch, new_app, print_json, say

app = new_app("List, download and check datasets.")


@app.command("list")
def list_datasets(data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Show the datasets, the paper's sizes and which are at hand."""
    folders = [Folder(name, data_dir) for name in NAMES]
    if as_json:
        print_json([_description(folder) for folder in folders])
        return
    rows: list[list[object]] = [["name", "task", *SPLITS, "status"]]
    for folder in folders:
        sizes = [folder.entry.sizes.get(split, "") for split in SPLITS]
        rows.append([folder.entry.name, folder.entry.task, *sizes, _status(folder)])
    _print_table(rows)


@app.command()
def fetch(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A name from `data list`.")],
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Download a public dataset and verify its files."""
    folder = Folder(name, data_dir)
    downloaded = [path.name for path in folder.fetch()]
    if as_json:
        print_json({**_description(folder), "downloaded": downloaded})
        return
    print(f"{name} is in {folder.path} (downloaded: {', '.join(downloaded) or 'nothing'}).")
    print(f"Credit: {folder.entry.credit}.\nLicence: {folder.entry.licence}.")


@app.command()
def check(
    target: Annotated[str, typer.Argument(metavar="NAME_OR_FILE", help="A dataset or a file.")],
    format: Annotated[
        str | None, typer.Option(help=f"A file's format, if in doubt: {', '.join(FORMATS)}.")
    ] = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Count the sentences and annotations of a dataset or a file, and list its problems."""
    findings = _check(target, format, data_dir)
    if findings.absence:
        say(findings.absence)
    if as_json:
        print_json(findings.counts)
        return
    print(f"{target} ({findings.format} format)\n")
    kinds = next(iter(findings.counts.values()))
    rows = [[split, *counts.values()] for split, counts in findings.counts.items()]
    _print_table([["split", *kinds], *rows])
    print("\nProblems:" if findings.problems else "\nNo problems found.")
    for problem in findings.problems:
        print(f"- {problem}")


def _check(target: str, format: str | None, data_dir: Path | None) -> Findings:
    path = Path(target)
    if target not in NAMES and (path.exists() or path.suffix or path.name != target):
        return check_file(path, format)
    if format:
        raise InputError(f"--format is for a file, and {target!r} is none. Leave it out.")
    return check_dataset(target, data_dir)


def _status(folder: Folder) -> str:
    present = folder.present()
    if len(present) == len(SPLITS):
        return "ready"
    if present:
        return f"only {' and '.join(present)}"
    return "needs a licence" if folder.entry.needs_licence else "not downloaded"


def _description(folder: Folder) -> dict[str, object]:
    facts = ("name", "title", "task", "sizes", "needs_licence", "credit", "licence")
    described = {fact: getattr(folder.entry, fact) for fact in facts}
    return {**described, "folder": str(folder.path), "status": _status(folder)}


def _print_table(rows: Sequence[Sequence[object]]) -> None:
    columns = []
    for cells in zip(*rows, strict=True):
        width = max(len(str(cell)) for cell in cells)
        align = str.rjust if any(isinstance(cell, int) for cell in cells) else str.ljust
        columns.append([align(str(cell), width) for cell in cells])
    for line in zip(*columns, strict=True):
        print("  ".join(line).rstrip())


if __name__ == "__main__":
    launch(app)
