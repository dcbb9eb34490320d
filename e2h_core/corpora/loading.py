"""From files to a corpus: the annotations that a task uses, their names and the schema."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from e2h_core.corpora.catalogue import DEMO, Entry, entry_of
from e2h_core.corpora.folders import Folder
from e2h_core.corpora.formats import Contents, read_splits, read_whole
from e2h_core.corpora.labels import Splits, seen_in_training, with_names
from e2h_core.errors import InputError, unknown
from e2h_core.records import SPLITS, Corpus, Schema, Sentence

# The fields of a sentence that each task uses. The last is the one that it is scored on.
_TASK_FIELDS = {
    "ner": ("entities",),
    "re": ("entities", "relations"),
    "ee": ("events",),
    "aste": ("entities", "relations"),
    "asqp": ("quads",),
}


def load(
    name: str, data_dir: Path | None, *, splits: Sequence[str] = SPLITS, download: bool = True
) -> Corpus:
    """Load one of NAMES from `data_dir`, or from the user's cache, which is filled on demand."""
    folder = Folder(name, data_dir)
    _check_splits(splits)
    folder.require(splits, download=download)
    return catalogue_corpus(folder.entry, read_splits(folder.files(splits), folder.layout.format))


def catalogue_corpus(entry: Entry, contents: Mapping[str, Contents]) -> Corpus:
    splits = with_names(_used_by(entry.task, contents), entry.schema, entry.aliases)
    groups = zip(entry.schema, seen_in_training(splits), strict=True)
    schema = Schema(*(tuple(sorted({*listed, *seen})) for listed, seen in groups))
    differences = () if entry.name == DEMO else tuple(_differences(entry, splits))
    return Corpus(entry.name, entry.task, schema, splits, differences)


def load_files(
    name: str, task: str, files: Mapping[str, Path], format: str | None = None
) -> Corpus:
    """Load a user's own files, given by split. Without `format`, each file's content decides."""
    if task not in _TASK_FIELDS:
        raise InputError(unknown("task", task, _TASK_FIELDS))
    _check_splits(files)
    contents = read_splits({split: Path(path) for split, path in files.items()}, format)
    splits = with_names(
        _used_by(task, contents),
        ignore_case=all(part.format == "columns" for part in contents.values()),
    )
    for split, part in contents.items():
        _check_fit(task, split, part._replace(sentences=list(splits[split])))
    return Corpus(name, task, seen_in_training(splits), splits)


def read_file(path: Path, format: str | None = None) -> list[Sentence]:
    """Read every annotation of a lone file, with readable labels and all its splits together."""
    return list(with_names({"all": read_whole(Path(path), format).sentences})["all"])


def _check_splits(splits: Iterable[str]) -> None:
    for split in splits:
        if split not in SPLITS:
            raise InputError(unknown("split", split, SPLITS))


def _used_by(task: str, contents: Mapping[str, Contents]) -> Splits:
    splits = {}
    for split, (_, format, sentences) in contents.items():
        used = {"tokens", *_TASK_FIELDS[task]}
        if task == "ee" and format == "uie":
            # UIE has already dropped the entities that its event targets leave out.
            used.add("entities")
        for unused in set(Sentence._fields) - used:
            sentences = [
                sentence._replace(**{unused: ()}) if getattr(sentence, unused) else sentence
                for sentence in sentences
            ]
        splits[split] = sentences
    return splits


def _check_fit(task: str, split: str, contents: Contents) -> None:
    """Refuse a file that was annotated for another task."""
    path, format, sentences = contents
    scored = _TASK_FIELDS[task][-1]
    if split == "train" and not any(getattr(sentence, scored) for sentence in sentences):
        raise InputError(
            f"{path}: task {task} learns from {scored}, but this {format} file has none. "
            "Choose the task that it is annotated for, or another file."
        )
    if task == "aste":
        terms = entry_of(DEMO).schema.entities
        if others := [label for label in Schema.of(sentences).entities if label not in terms]:
            raise InputError(
                f"{path}: task aste links aspects to opinions, but the file has the entity "
                f"label {others[0]!r}. Choose task re."
            )


def _differences(entry: Entry, splits: Splits) -> Iterator[str]:
    for split, sentences in splits.items():
        if len(sentences) != entry.sizes[split]:
            yield f"{split} has {len(sentences)} sentences, not the paper's {entry.sizes[split]}"
    found = Schema.of(chain.from_iterable(splits.values()))
    for kind, listed, seen in zip(("entity", "event", "link"), entry.schema, found, strict=True):
        if extra := [label for label in seen if label not in listed]:
            yield f"{kind} labels that the paper lacks: {', '.join(extra)}"
        # A rare label may well be absent from one split.
        unseen = [label for label in listed if label not in seen]
        if unseen and len(splits) == len(SPLITS):
            yield f"{kind} labels of the paper that never occur: {', '.join(unseen)}"
