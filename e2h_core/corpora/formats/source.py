"""A file as readers see it: lines or JSON records, and the place that an error should name."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from e2h_core.corpora.formats.values import Malformed, shown
from e2h_core.errors import InputError
from e2h_core.records import SPLITS

ALL = "all"
"""The split of a file that names none."""

_STARTS_AS_JSON = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*\]\s*\Z')
_DECODER = json.JSONDecoder()


class Source:
    """The text of one file. Iterating over it keeps `place` at the current line or record."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.text = _read_text(path)
        self.split = ALL
        """The split whose records are being read."""
        self._unit = "line"
        self._number = 0

    @property
    def place(self) -> str:
        if not self._number:
            return str(self.path)
        within = "" if self.split == ALL else f" of {self.split}"
        return f"{self.path}, {self._unit} {self._number}{within}"

    @cached_property
    def is_json(self) -> bool:
        return bool(_STARTS_AS_JSON.match(self.text))

    def lines(self) -> Iterator[str]:
        # Not splitlines, which also breaks at characters that sentences hold, such as U+2028.
        for number, line in enumerate(self.text.split("\n"), 1):
            self._number = number
            yield line
        self._number = 0

    def filled_lines(self) -> Iterator[str]:
        return filter(str.strip, self.lines())

    def splits(self) -> list[str]:
        """The splits that the file names, as `conll04.json` does, or else only ALL."""
        first = self._values[0][1] if self.is_json and len(self._values) == 1 else None
        if not isinstance(first, dict) or not any(type(first.get(key)) is list for key in SPLITS):
            return [ALL]
        for key, records in first.items():
            if key not in SPLITS or not isinstance(records, list):
                raise Malformed(
                    f"the key {shown(key)} is not a split. "
                    "Keep only train, dev and test, each a list of records."
                )
        return [split for split in SPLITS if split in first]

    def records(self) -> Iterator[Any]:
        """The records of the current split, from JSON lines or a JSON list."""
        numbered = self._values
        if len(numbered) == 1:
            whole = numbered[0][1] if self.split == ALL else numbered[0][1][self.split]
            if isinstance(whole, list):
                self._unit, numbered = "record", list(enumerate(whole, 1))
        for number, record in numbered:
            self._number = number
            yield record
        self._number = 0

    @cached_property
    def first_keys(self) -> frozenset[str]:
        """The keys of the first record, which tell the JSON formats apart."""
        if self.is_json:
            for split in self.splits():
                self.split = split
                for record in self.records():
                    return frozenset(record if isinstance(record, dict) else ())
        return frozenset()

    @cached_property
    def _values(self) -> list[tuple[int, Any]]:
        """Each top-level JSON value with the line where it starts, indented or not."""
        values, line, start, end = [], 1, 0, 0
        next_character = re.compile(r"\S").search
        while found := next_character(self.text, end):
            line += self.text.count("\n", start, found.start())
            start = found.start()
            try:
                value, end = _DECODER.raw_decode(self.text, start)
            except json.JSONDecodeError as error:
                # A record that is cut short only fails where the next line begins.
                stop = len(self.text[: error.pos].rstrip())
                at_next_record = error.colno == 1 and stop > start
                self._number = self.text.count("\n", 0, stop if at_next_record else error.pos) + 1
                near = self.text[max(start, error.pos - 20) : error.pos + 20]
                raise Malformed(
                    f"invalid JSON near {shown(near)} ({error.msg}). Correct it or export it again."
                ) from None
            except (RecursionError, ValueError):
                self._number = line
                raise Malformed(
                    "the JSON is nested too deeply or holds a huge number. Correct the record."
                ) from None
            values.append((line, value))
        return values


def _read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a data file.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: the byte {error.object[error.start]:#04x} is not UTF-8. "
            "Save the file as UTF-8 text."
        ) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: found a NUL byte. Save the file as UTF-8 text.")
    return text
