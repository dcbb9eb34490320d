"""Checks a file's offsets against a sentence and turns them into spans."""

from itertools import accumulate
from typing import Any

from e2h_core.corpora.formats.values import (
    Malformed,
    as_integer,
    as_label,
    as_list,
    as_text,
    field,
    shown,
)
from e2h_core.records import Span


class Tokens:
    """A sentence's tokens as a file lists them, the first of which has the offset `first`.

    Text is later joined and split at spaces, so a token that holds whitespace becomes several
    words and a blank one none. Spans count `words`.
    """

    def __init__(self, tokens: Any, first: int = 0) -> None:
        listed = as_list(tokens, "the sentence")
        try:
            text = " ".join(listed)
        except TypeError:
            text = " ".join(as_text(token, "a token") for token in listed)
        words = as_text(text, "the sentence").split()
        self.words = tuple(words)
        self.count = len(listed)
        self._first = first
        self._word_offsets = (
            range(self.count + 1)
            if words == listed
            else [0, *accumulate(len(token.split()) for token in listed)]
        )

    def span(self, start: Any, end: Any, label: Any, *, inclusive: bool) -> Span:
        """Make a span; `inclusive` says whether the file's `end` is its last token."""
        begin = as_integer(start, "an offset") - self._first
        stop = as_integer(end, "an offset") - self._first + inclusive
        if not 0 <= begin < stop <= self.count:
            fault = "is empty or reversed" if stop <= begin else "lies outside its sentence"
            raise Malformed(
                f"the span {shown(start)} to {shown(end)} {fault}. Count the {self.count} tokens "
                f"from {self._first}, with the end {'included' if inclusive else 'excluded'}."
            )
        begin, stop = self._word_offsets[begin], self._word_offsets[stop]
        if begin == stop:
            raise Malformed(f"the span {start} to {end} holds only whitespace. Remove or move it.")
        return Span(begin, stop, as_label(label))

    def span_of(self, record: Any, label: Any, *, inclusive: bool) -> Span:
        """Make a span from an object with `start` and `end`."""
        return self.span(field(record, "start"), field(record, "end"), label, inclusive=inclusive)

    def span_over(self, indices: Any, label: Any) -> Span:
        """Make a span from a list of all its token indices."""
        run = [as_integer(index, "an offset") for index in as_list(indices, "a span")]
        if not run or run != list(range(run[0], run[0] + len(run))):
            raise Malformed(
                f"the span {shown(indices)} is not a run of tokens. "
                "List every index in order, as in [2, 3, 4]."
            )
        return self.span(run[0], run[-1], label, inclusive=True)
