"""The data check: what files hold, and what about them could distort a score."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby
from pathlib import Path

from e2h_core.corpora.folders import Folder
from e2h_core.corpora.formats import FORMATS, Contents, read_splits, read_whole
from e2h_core.corpora.formats.source import ALL
from e2h_core.corpora.labels import readable
from e2h_core.corpora.loading import catalogue_corpus
from e2h_core.records import SPLITS, Schema, Sentence


@dataclass(frozen=True)
class Findings:
    format: str
    counts: dict[str, dict[str, int]]
    """By split, the sentences and annotations as the file holds them, repeats included."""
    problems: list[str]
    absence: str | None = None
    """Names the files of the splits that could not be counted."""


def check_dataset(name: str, data_dir: Path | None) -> Findings:
    """Check whichever splits of a dataset are present."""
    folder = Folder(name, data_dir)
    can_download = folder.is_cache and folder.entry.origin
    splits = SPLITS if can_download else folder.present() or SPLITS
    folder.require(splits, download=True)
    contents = read_splits(folder.files(splits), folder.layout.format)
    missing = [split for split in SPLITS if split not in splits]
    return _findings(
        contents,
        catalogue_corpus(folder.entry, contents).differences,
        str(folder.absence(missing)) if missing else None,
    )


def check_file(path: Path, format: str | None = None) -> Findings:
    return _findings({ALL: read_whole(path, format)})


def _findings(
    contents: Mapping[str, Contents], differences: Sequence[str] = (), absence: str | None = None
) -> Findings:
    format = next(iter(contents.values())).format
    splits = {split: part.sentences for split, part in contents.items()}
    everything = [sentence for sentences in splits.values() for sentence in sentences]
    kinds = _kinds(format, everything)
    counts = {}
    problems = [*differences, *_lookalikes(Schema.of(everything))]
    for split, sentences in splits.items():
        counts[split] = {"sentences": len(sentences)}
        for kind in kinds:
            annotations = [_annotations(sentence, kind) for sentence in sentences]
            counts[split][kind] = sum(map(len, annotations))
            if repeats := counts[split][kind] - sum(len(set(each)) for each in annotations):
                problems.append(f"{split}: {kind} repeated within a sentence: {repeats}")
        if repeats := len(sentences) - len({sentence.tokens for sentence in sentences}):
            problems.append(f"{split}: sentences that repeat an earlier one: {repeats}")
    return Findings(format, counts, [*problems, *_overlaps(splits)], absence)


def _kinds(format: str, sentences: Sequence[Sentence]) -> list[str]:
    item = FORMATS[format].item
    if item != "entities":
        return [item]
    kinds = ("entities", "relations", "events", "arguments")
    held = [kind for kind in kinds if any(_annotations(sentence, kind) for sentence in sentences)]
    if "events" in held and "arguments" not in held:
        held.append("arguments")
    return held or [item]


def _annotations(sentence: Sentence, kind: str) -> Sequence[object]:
    if kind == "arguments":
        return [(event.trigger, each) for event in sentence.events for each in event.arguments]
    return sentence.relations if kind == "triplets" else getattr(sentence, kind)


def _lookalikes(schema: Schema) -> Iterator[str]:
    for labels in schema:
        for _, group in groupby(sorted(labels, key=readable), key=readable):
            if len(alike := list(group)) > 1:
                yield f"labels that differ only in case or punctuation: {', '.join(alike)}"


def _overlaps(splits: Mapping[str, Sequence[Sentence]]) -> Iterator[str]:
    for earlier, later in combinations(splits, 2):
        texts = {sentence.tokens for sentence in splits[earlier]}
        if shared := sum(sentence.tokens in texts for sentence in splits[later]):
            yield f"{later}: sentences that also occur in {earlier}: {shared}"
