"""`python -m grid.report`: rebuild a report from the store."""

from grid import cli

app = cli.new_app()


@app.command()
def report(
    experiment: cli.ExperimentName,
    assignments: cli.Assignments = None,
    data_dir: cli.DataDir = None,
    out: cli.Out = cli.DEFAULT_OUT,
    as_json: cli.AsJson = False,
) -> None:
    """Rebuild the report of the experiment's latest run, finished or not. It reads no data."""
    from grid.experiment_file import load_experiment
    from grid.ledger import FILE_NAME, Ledger
    from grid.reporting import closing_text, report_file, write_report
    from grid.store import Store

    store = Store(out)
    name = load_experiment(experiment, assignments or ())[0].name
    ledger = Ledger.read(store.out / name / FILE_NAME)
    results = write_report(ledger, store).results
    if as_json:
        cli.print_json({"report": str(report_file(ledger, store)), "results": results.to_dicts()})
    else:
        print(closing_text(ledger, store))


if __name__ == "__main__":
    cli.launch(app)
