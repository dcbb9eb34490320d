"""Tables as text, with users' words kept as words."""

import re
from collections.abc import Sequence

_MARKDOWN_SYNTAX = re.compile(
    r"[\\`*\[\]<|&~$#@]|^[>+-]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
)


def escaped(text: str) -> str:
    """Keep text from acting as Markdown, HTML or a link."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(text.split()))


def _aligned(rows: Sequence[Sequence[str]], left: int) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        [(cell.ljust if i < left else cell.rjust)(widths[i]) for i, cell in enumerate(row)]
        for row in rows
    ]


def plain_table(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """The first `left` columns align left and the rest right."""
    return "\n".join("  ".join(row).rstrip() for row in _aligned(rows, left))


def markdown_table(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    header, *body = _aligned([[escaped(cell) for cell in row] for row in rows], left)
    rule = [
        "-" * max(len(cell) - 1, 2) + ("-" if i < left else ":") for i, cell in enumerate(header)
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))
