"""Gathering an experiment's datasets and models, and refusing those that cannot train."""

from pathlib import Path

from e2h_core import corpora
from e2h_core.curriculum import training_instances
from e2h_core.errors import InputError, Unavailable
from e2h_core.records import Corpus, Sentence
from e2h_core.tasks import task_for
from grid import backbones
from grid.experiment import Dataset, Experiment
from grid.experiment_file import Source
from grid.plan import Absence, Plan, Stage
from grid.store import Store


def load_dataset(
    dataset: Dataset, source: Source, splits: tuple[str, ...], data_dir: Path | None, download: bool
) -> Corpus:
    if not dataset.is_own:
        return corpora.load(dataset.name, data_dir, splits=splits, download=download)
    files = {split: source.locate("datasets", getattr(dataset, split)) for split in splits}
    return corpora.load_files(dataset.name, str(dataset.task), files, dataset.format)


def gather(
    experiment: Experiment, source: Source, data_dir: Path | None, store: Store, *, dry: bool
) -> Plan:
    """Start a plan. What is merely unavailable is noted, so that the rest can run."""
    plan = Plan(experiment)
    for name in experiment.models:
        try:
            folder = source.locate("models", name)
            plan.backbones.append(backbones.resolve(name, folder, store.models, remember=not dry))
        except Unavailable as error:
            plan.absences.append(Absence.of("model", name, error))
    for dataset in experiment.datasets:
        try:
            corpus = load_dataset(dataset, source, experiment.splits, data_dir, download=not dry)
            plan.corpora[dataset.name] = corpus
        except Unavailable as error:
            plan.absences.append(Absence.of("dataset", dataset.name, error))
    return plan


def check_trainable(stage: Stage) -> None:
    name, task, recipe = stage.corpus.name, task_for(stage.corpus), stage.recipe
    prompt = len(stage.backbone.vocabulary.encode(task.main_instance(Sentence(())).source))
    if prompt >= recipe.decoding.max_input_tokens:
        raise InputError(
            f"{name}: the prompt's labels take {prompt} tokens, which leaves no room for the text. "
            f"Raise settings.max_input_tokens from {recipe.decoding.max_input_tokens}."
        )
    for split, sample in (("train", stage.train), ("dev", stage.dev)):
        unlabelled = not any(map(task.items, sample.sentences))
        if (
            unlabelled
            and recipe.skills_only
            and not training_instances(task, sample.sentences, recipe)
        ):
            raise InputError(
                f"{name}: the {len(sample.sentences)} {split} sentences in use have no annotation, "
                "so the easy stage has no instances. Use more of them, or another strategy."
            )
