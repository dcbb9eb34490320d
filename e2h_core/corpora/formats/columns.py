"""Tagged columns: a token a line, its tag last, in IOB1, IOB2, IOBES, BILOU or BMES."""

import re
from collections.abc import Iterator
from itertools import chain

from e2h_core.corpora.formats.source import Source
from e2h_core.corpora.formats.values import Malformed, shown
from e2h_core.records import Sentence, Span

SIGNATURE = re.compile(r"\S[ \t]+(O|[BIMELSU]-\S+)[ \t]*$", re.IGNORECASE | re.MULTILINE)

_DOCUMENT_MARKS = {"-DOCSTART-", "-docstart-"}
_TAG = re.compile(r"([BIMELSU])-(.+)", re.IGNORECASE | re.ASCII)
_CONTINUES, _STAYS_OPEN = "IMEL", "BIM"


def read(source: Source) -> list[Sentence]:
    sentences = list(_sentences(source))
    if all(map(_is_numbering, sentences)) and any(len(each.tokens) > 2 for each in sentences):
        raise Malformed("the first column numbers the tokens. Remove it: the token comes first.")
    return sentences


def _sentences(source: Source) -> Iterator[Sentence]:
    spellings: dict[str, str] = {}
    tokens: list[str] = []
    entities: list[Span] = []
    open_label = None
    width = 0
    for line in chain(source.lines(), [""]):
        cells = line.split()
        if not cells or cells[0] in _DOCUMENT_MARKS:
            if tokens:
                yield Sentence(tuple(tokens), tuple(entities))
            tokens, entities, open_label = [], [], None
            continue
        if len(cells) != width:
            width = _first_width(line, width)
        tokens.append(cells[0])
        tag = cells[-1]
        if tag == "O" or tag == "o":
            open_label = None
            continue
        position, label = _parse_tag(tag, spellings)
        continued = label == open_label and position in _CONTINUES
        start = entities.pop().start if continued else len(tokens) - 1
        entities.append(Span(start, len(tokens), label))
        open_label = label if position in _STAYS_OPEN else None


def _first_width(line: str, width_so_far: int) -> int:
    """Count the columns of the first line. A later line that differs has lost or split a token."""
    width = len(line.split())
    if width_so_far or width < 2:
        raise Malformed(
            f"{shown(line)} has {width} column(s), not {width_so_far or 'two or more'}. "
            "Give every line the same columns: a token without spaces first, its tag last."
        )
    return width


def _parse_tag(tag: str, spellings: dict[str, str]) -> tuple[str, str]:
    """Split a tag into position and label. Case is ignored: a label keeps its first spelling."""
    parts = _TAG.fullmatch(tag)
    if not parts:
        raise Malformed(f"{shown(tag)} is not a tag. End the line with O, B-LABEL or I-LABEL.")
    return parts[1].upper(), spellings.setdefault(parts[2].casefold(), parts[2])


def _is_numbering(sentence: Sentence) -> bool:
    first = 0 if sentence.tokens[0] == "0" else 1
    return all(token == str(number) for number, token in enumerate(sentence.tokens, first))
