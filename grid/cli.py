"""What all commands share: options, output and exit statuses."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from e2h_core.errors import InputError, Unavailable

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
DEFAULT_OUT = Path("runs")

ExperimentName = Annotated[
    str, typer.Argument(metavar="EXPERIMENT", help="A built-in name, a dataset or a YAML file.")
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a key: dotted keys, YAML values."),
]
DataDir = Annotated[
    Path | None,
    typer.Option(envvar="E2H_DATA", help="Datasets, one folder each. Default: your cache."),
]
Out = Annotated[Path, typer.Option(help="The folder for the store and the reports.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value on standard output.")]


def new_app(description: str | None = None) -> typer.Typer:
    return typer.Typer(
        help=description,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def say(message: str) -> None:
    """Tell the user something on standard error, which leaves standard output to results."""
    print(message, file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False))


def launch(app: typer.Typer) -> None:
    """Run a command, and turn the errors that users can act on into a message and a status."""
    try:
        app()
    except (InputError, Unavailable, OSError) as error:
        say(f"Error: {error}")
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
