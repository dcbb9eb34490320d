"""`python -m grid.run`: train what is missing, test, and write the report."""

from typing import Annotated

import typer

from e2h_core.errors import InputError, Unavailable
from grid import cli

app = cli.new_app()


@app.command()
def run(
    experiment: cli.ExperimentName,
    assignments: cli.Assignments = None,
    data_dir: cli.DataDir = None,
    out: cli.Out = cli.DEFAULT_OUT,
    address: Annotated[str | None, typer.Option(help="An existing Ray cluster to join.")] = None,
    workers: Annotated[str, typer.Option(metavar="N", help="Workers for each stage.")] = "auto",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")] = False,
    as_json: cli.AsJson = False,
) -> None:
    """Train what the experiment lacks, score it and write its report."""
    # Imported here, so that --help answers at once.
    from grid.experiment_file import load_experiment
    from grid.inputs import gather
    from grid.reporting import closing_text, failures, report_file
    from grid.runner import Runner
    from grid.store import Store

    if workers != "auto" and not (workers.isdecimal() and int(workers) > 0):
        raise InputError(f"--workers is {workers!r}. Give a positive number, or auto.")
    store = Store(out)
    plan = gather(*load_experiment(experiment, assignments or ()), data_dir, store, dry=dry_run)
    runner = Runner(plan, store, address, 1 if workers == "auto" else int(workers))
    if dry_run:
        summary = runner.dry_run()
        if as_json:
            cli.print_json(summary)
        return
    try:
        ledger = runner.run()
    except KeyboardInterrupt:
        cli.say("Interrupted. The same command continues from what was saved.")
        raise typer.Exit(cli.INTERRUPTED) from None
    except (Unavailable, OSError) as error:
        if as_json:
            cli.print_json({**runner.summary(), "failures": [str(error)], "report": None})
        raise
    failed = failures(ledger)
    if as_json:
        report = str(report_file(ledger, store))
        cli.print_json({**runner.summary(), "failures": failed, "report": report})
    else:
        print(f"\n{closing_text(ledger, store)}", flush=True)
    for failure in failed:
        cli.say(f"Failed: {failure}")
    raise typer.Exit(cli.FAILED if failed else 0)


if __name__ == "__main__":
    cli.launch(app)
