"""DyGIE, by document or by sentence. Offsets count from the document's start, end included."""

from collections.abc import Iterator
from typing import Any

from e2h_core.corpora.formats.source import Source
from e2h_core.corpora.formats.tokens import Tokens
from e2h_core.corpora.formats.values import (
    Malformed,
    as_integer,
    as_label,
    as_list,
    as_row,
    field,
    items,
    optional_items,
)
from e2h_core.records import Event, Relation, Sentence, Span


def read_documents(source: Source) -> Iterator[Sentence]:
    for document in source.records():
        sentences = items(document, "sentences")
        layers = [_layer(document, key, len(sentences)) for key in ("ner", "relations", "events")]
        first = 0
        for listed, *annotations in zip(sentences, *layers, strict=True):
            tokens = Tokens(listed, first)
            yield _sentence(tokens, *annotations)
            first += tokens.count


def read_sentences(source: Source) -> Iterator[Sentence]:
    for record in source.records():
        tokens = Tokens(field(record, "sentence"), as_integer(field(record, "s_start"), "s_start"))
        layers = [optional_items(record, key) for key in ("ner", "relation", "event")]
        yield _sentence(tokens, *layers)


def _layer(document: Any, key: str, sentence_count: int) -> list[list[Any]]:
    layer = optional_items(document, key) or [[]] * sentence_count
    if len(layer) != sentence_count:
        raise Malformed(
            f"{key!r} has {len(layer)} lists for {sentence_count} sentences. "
            "Give each sentence one, even if it is empty."
        )
    return [as_list(rows, f"an element of {key!r}") for rows in layer]


def _sentence(tokens: Tokens, ner: list[Any], links: list[Any], events: list[Any]) -> Sentence:
    entities = tuple(_span(tokens, row) for row in ner)
    return Sentence(
        tokens.words,
        entities,
        tuple(_relation(tokens, row, entities) for row in links),
        tuple(_event(tokens, rows) for rows in events),
    )


def _span(tokens: Tokens, row: Any) -> Span:
    start, end, label = as_row(row, "start", "end", "label")
    return tokens.span(start, end, label, inclusive=True)


def _relation(tokens: Tokens, row: Any, entities: tuple[Span, ...]) -> Relation:
    *offsets, label = as_row(row, "head start", "head end", "tail start", "tail end", "label")

    def entity_at(start: Any, end: Any) -> Span:
        wanted = tokens.span(start, end, label, inclusive=True)
        for entity in entities:
            if entity.start == wanted.start and entity.end == wanted.end:
                return entity
        raise Malformed(f"a relation links {start} to {end}, which is no entity. Add it to 'ner'.")

    return Relation(as_label(label), entity_at(*offsets[:2]), entity_at(*offsets[2:]))


def _event(tokens: Tokens, rows: Any) -> Event:
    trigger, *arguments = as_list(rows, "an event") or [rows]
    if not isinstance(trigger, list) or len(trigger) != 3:  # Three would be a trigger with an end.
        token, label = as_row(trigger, "trigger token", "event type")
        trigger = [token, token, label]
    return Event(_span(tokens, trigger), tuple(_span(tokens, row) for row in arguments))
