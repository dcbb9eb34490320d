"""ASTE: `sentence####[([aspect indices], [opinion indices], 'POS'), ...]`."""

import re
from collections.abc import Iterator
from typing import Any

from e2h_core.corpora.formats.sentiment import polarity_of, split_line
from e2h_core.corpora.formats.source import Source
from e2h_core.corpora.formats.tokens import Tokens
from e2h_core.corpora.formats.values import as_row
from e2h_core.records import Relation, Sentence

SIGNATURE = re.compile(r"####\s*\[")

# T5 has no backtick, and the paper's files make the same change.
_PLAIN_QUOTES = {"``": '"', "''": '"'}


def read(source: Source) -> Iterator[Sentence]:
    for line in source.filled_lines():
        words, rows = split_line(line)
        tokens = Tokens(list(map(_PLAIN_QUOTES.get, words, words)))
        triplets = tuple(_triplet(tokens, row) for row in rows)
        terms = [triplet.head for triplet in triplets] + [triplet.tail for triplet in triplets]
        yield Sentence(tokens.words, tuple(dict.fromkeys(terms)), triplets)


def _triplet(tokens: Tokens, row: Any) -> Relation:
    aspect, opinion, polarity = as_row(row, "aspect indices", "opinion indices", "polarity")
    return Relation(
        polarity_of(polarity),
        tokens.span_over(aspect, "aspect"),
        tokens.span_over(opinion, "opinion"),
    )
