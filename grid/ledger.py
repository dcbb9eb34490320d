"""OUT/NAME/runs.json: an experiment's runs as last planned, from which its report is rebuilt."""

from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from e2h_core.corpora import CATALOGUE, entry_of
from e2h_core.errors import InputError
from e2h_core.scoring import Counts
from e2h_core.tasks import TASKS
from grid.experiment import Keep
from grid.plan import Absence, Plan
from grid.store import Store, read_record, write_record
from reports.overview import DatasetNote
from search_spaces import has_released_settings

FILE_NAME = "runs.json"


@dataclass
class Entry:
    dataset: str
    model: str
    strategy: str
    seed: int
    axes: dict[str, Any]
    label: str
    limit: int | None
    stages: list[str]
    exams: dict[str, str]
    """By split."""
    failure: str | None = None

    def scores(self, store: Store) -> dict[str, dict[str, Any]]:
        """By split; empty until the run is finished."""
        found = {split: store.scores(self.stages[-1], exam) for split, exam in self.exams.items()}
        return {split: scores for split, scores in found.items() if scores and all(found.values())}


@dataclass
class Ledger:
    name: str
    split: str
    """The one that the tables show."""
    keep: Keep
    seeds: list[int]
    rows: list[dict[str, Any]]
    """The model, strategy and axes of each table row."""
    datasets: list[DatasetNote]
    absences: list[Absence]
    runs: list[Entry]

    @classmethod
    def of(cls, plan: Plan) -> "Ledger":
        experiment = plan.experiment
        rows = [
            {"model": model, "strategy": strategy, **axes}
            for model in experiment.models
            for strategy, axes, seed in experiment.variants()
            if seed == experiment.seeds[0]
        ]
        runs = [
            Entry(
                dataset=run.last.corpus.name,
                model=run.last.backbone.name,
                strategy=run.strategy,
                seed=run.last.recipe.seed,
                axes=run.axes,
                label=run.label(),
                limit=run.settings.limit,
                stages=[stage.key for stage in run.last.chain],
                exams={split: run.last.exam(sample) for split, sample in run.evaluated.items()},
            )
            for run in plan.runs
        ]
        datasets = [_note(plan, each.name, each.task, runs) for each in experiment.datasets]
        name, split = experiment.name, experiment.splits[-1]
        return cls(
            name, split, experiment.keep, experiment.seeds, rows, datasets, plan.absences, runs
        )

    @classmethod
    def read(cls, file: Path) -> "Ledger":
        record = read_record(file)
        if record is None:
            raise InputError(f"{file} does not exist. Run the experiment first, or check --out.")
        del record["format"]
        record["datasets"] = [DatasetNote(**note) for note in record["datasets"]]
        record["absences"] = [Absence(**absence) for absence in record["absences"]]
        record["runs"] = [Entry(**entry) for entry in record["runs"]]
        return cls(**record)

    def write(self, store: Store) -> None:
        write_record(store.out / self.name / FILE_NAME, asdict(self))

    def dev_f1(self, entry: Entry, store: Store) -> float | None:
        """The score on which seeds are chosen, if the run is finished."""
        if not (scores := entry.scores(store)):
            return None
        (note,) = (note for note in self.datasets if note.name == entry.dataset)
        return fmean(Counts(**scores["dev"]["metrics"][name]).f1 for name in note.metrics)


def _note(plan: Plan, name: str, own_task: str | None, runs: list[Entry]) -> DatasetNote:
    caveats = list(plan.corpora[name].differences) if name in plan.corpora else []
    limits = sorted({run.limit for run in runs if run.dataset == name and run.limit})
    caveats += [
        f"settings.limit kept the first {limit} sentences of each split" for limit in limits
    ]
    caveats += {
        "settings.train_fraction left out training sentences"
        for run in plan.runs
        if run.last.corpus.name == name and run.settings.train_fraction < 1
    }
    entry = None if own_task else entry_of(name)
    task = entry.task if entry else str(own_task)
    return DatasetNote(
        name=name,
        task=task,
        metrics=list(TASKS[task].headline_metrics),
        caveats=caveats,
        credit=entry.credit if entry else None,
        untuned=bool(entry) and name in CATALOGUE and not has_released_settings(name),
    )
