"""SpERT: a sentence a record, whose relations index its entities."""

from collections.abc import Iterator
from typing import Any

from e2h_core.corpora.formats.source import Source
from e2h_core.corpora.formats.tokens import Tokens
from e2h_core.corpora.formats.values import (
    Malformed,
    as_integer,
    as_label,
    field,
    items,
    optional_items,
)
from e2h_core.records import Relation, Sentence, Span


def read(source: Source) -> Iterator[Sentence]:
    for record in source.records():
        yield _sentence(record, "entities", "relations", inclusive=False)


def read_span_list(source: Source) -> Iterator[Sentence]:
    """UIE's intermediate form is SpERT with other keys and the end included."""
    for record in source.records():
        yield _sentence(record, "span_list", "span_pair_list", inclusive=True)


def _sentence(record: Any, entities_key: str, relations_key: str, *, inclusive: bool) -> Sentence:
    tokens = Tokens(field(record, "tokens"))
    entities = tuple(
        tokens.span_of(entity, field(entity, "type"), inclusive=inclusive)
        for entity in items(record, entities_key)
    )
    relations = tuple(
        Relation(
            as_label(field(relation, "type")),
            _entity_at(relation, "head", entities),
            _entity_at(relation, "tail", entities),
        )
        for relation in optional_items(record, relations_key)
    )
    return Sentence(tokens.words, entities, relations)


def _entity_at(relation: Any, end: str, entities: tuple[Span, ...]) -> Span:
    index = as_integer(field(relation, end), f"a relation's {end}")
    if not 0 <= index < len(entities):
        raise Malformed(
            f"a relation's {end} is entity {index}, but the sentence has {len(entities)}. "
            "Count its entities from 0."
        )
    return entities[index]
