"""ASQP: `sentence####[[aspect, category, polarity, opinion], ...]`, without offsets."""

import re
from collections.abc import Iterator
from typing import Any

from e2h_core.corpora.formats.sentiment import polarity_of, split_line
from e2h_core.corpora.formats.source import Source
from e2h_core.corpora.formats.values import as_label, as_row
from e2h_core.records import Quad, Sentence

SIGNATURE = re.compile(r"""####\s*\[\s*[\[(]\s*['"]""")


def read(source: Source) -> Iterator[Sentence]:
    for line in source.filled_lines():
        words, rows = split_line(line)
        yield Sentence(tuple(words), quads=tuple(_quad(row, words) for row in rows))


def _quad(row: Any, words: list[str]) -> Quad:
    aspect, category, polarity, opinion = as_row(row, "aspect", "category", "polarity", "opinion")
    return Quad(
        as_label(category, "a category"),
        _term(aspect, words),
        _term(opinion, words),
        polarity_of(polarity),
    )


def _term(value: Any, words: list[str]) -> str | None:
    term = as_label(value, "a term (NULL if implicit)")
    is_implicit = term == "NULL" or (term.upper() == "NULL" and term not in words)
    return None if is_implicit else term
