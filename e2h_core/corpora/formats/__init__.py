"""The file formats, and reading a file in any of them with its labels as it spells them."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from e2h_core.corpora.formats import acos, asqp, aste, columns, dygie, mrc, oneie, spert, uie
from e2h_core.corpora.formats.source import ALL, Source
from e2h_core.corpora.formats.values import Malformed, shown
from e2h_core.errors import InputError, unknown
from e2h_core.records import Sentence


class Format(NamedTuple):
    read: Callable[[Source], Iterable[Sentence]]
    recognises: Callable[[Source], bool]
    item: str = "entities"
    """What the data check counts even where a file has none."""


def _json_with(*keys: str) -> Callable[[Source], bool]:
    return lambda source: source.first_keys.issuperset(keys)


def _text_with(signature: re.Pattern[str]) -> Callable[[Source], bool]:
    return lambda source: not source.is_json and bool(signature.search(source.text))


# The first format that recognises a file reads it.
FORMATS = {
    "spert": Format(spert.read, _json_with("tokens", "entities")),
    "span-list": Format(spert.read_span_list, _json_with("tokens", "span_list")),
    "dygie": Format(dygie.read_documents, _json_with("sentences")),
    "dygie-sentences": Format(dygie.read_sentences, _json_with("sentence", "s_start")),
    "uie": Format(uie.read, _json_with("tokens", "entity")),
    "mrc-ner": Format(mrc.read, _json_with("context", "entity_label")),
    "oneie": Format(oneie.read, _json_with("tokens", "entity_mentions")),
    "asqp": Format(asqp.read, _text_with(asqp.SIGNATURE), "quads"),
    "aste": Format(aste.read, _text_with(aste.SIGNATURE), "triplets"),
    "acos": Format(acos.read, _text_with(acos.SIGNATURE), "quads"),
    "columns": Format(columns.read, _text_with(columns.SIGNATURE)),
}


class Contents(NamedTuple):
    """The sentences of one file, or of one split in it."""

    path: Path
    format: str
    sentences: list[Sentence]


def read_whole(path: Path, format: str | None = None) -> Contents:
    """Read a file, with all its splits together."""
    format, splits = _read(path, format)
    sentences = [sentence for split in splits.values() for sentence in split]
    return _unless_empty(Contents(path, format, sentences), "the file")


def read_splits(files: dict[str, Path], format: str | None = None) -> dict[str, Contents]:
    """Read each split from its file, which may be one that holds several."""
    by_path = {path: _read(path, format) for path in dict.fromkeys(files.values())}
    contents = {}
    for split, path in files.items():
        found_format, held = by_path[path]
        sentences = held.get(split, held.get(ALL, []))
        contents[split] = _unless_empty(
            Contents(path, found_format, sentences), f"the {split} split"
        )
    return contents


def _unless_empty(contents: Contents, subject: str) -> Contents:
    if not contents.sentences:
        raise InputError(f"{contents.path}: {subject} is empty. Give it at least one sentence.")
    return contents


def _read(path: Path, format: str | None) -> tuple[str, dict[str, list[Sentence]]]:
    if format is not None and format not in FORMATS:
        raise InputError(unknown("format", format, FORMATS))
    source = Source(path)
    splits: dict[str, list[Sentence]] = {}
    if not source.text.strip(" \t\n[]"):
        return format or "", splits
    try:
        names = source.splits()
        format = format or _recognise(source)
        for split in names:
            source.split = split
            # A record without words is the JSON formats' blank line.
            splits[split] = [found for found in FORMATS[format].read(source) if found.tokens]
    except Malformed as error:
        raise InputError(f"{source.place}: {error}") from None
    return format, splits


def _recognise(source: Source) -> str:
    for name, format in FORMATS.items():
        if format.recognises(source):
            return name
    seen = (
        f"a record with the keys {shown(sorted(source.first_keys))}"
        if source.is_json
        else shown(next(source.filled_lines(), ""))
    )
    raise Malformed(
        f"no known format has {seen}. Convert the file to one of: {', '.join(FORMATS)}."
    )
