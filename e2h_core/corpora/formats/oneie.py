"""OneIE: a sentence a record, whose relations and arguments name entity mentions by id."""

from collections.abc import Iterator
from typing import Any

from e2h_core.corpora.formats.source import Source
from e2h_core.corpora.formats.tokens import Tokens
from e2h_core.corpora.formats.values import (
    Malformed,
    as_label,
    as_row,
    field,
    items,
    optional_items,
    shown,
)
from e2h_core.records import Event, Relation, Sentence, Span


def read(source: Source) -> Iterator[Sentence]:
    for record in source.records():
        tokens = Tokens(field(record, "tokens"))
        mentions = [
            (
                field(entity, "id"),
                tokens.span_of(entity, field(entity, "entity_type"), inclusive=False),
            )
            for entity in items(record, "entity_mentions")
        ]
        yield Sentence(
            tokens.words,
            tuple(entity for _, entity in mentions),
            tuple(
                _relation(link, mentions) for link in optional_items(record, "relation_mentions")
            ),
            tuple(
                _event(tokens, event, mentions)
                for event in optional_items(record, "event_mentions")
            ),
        )


def _mentioned(argument: Any, mentions: list[tuple[Any, Span]]) -> Span:
    wanted = field(argument, "entity_id")
    found = {entity for mention_id, entity in mentions if mention_id == wanted}
    if len(found) != 1:
        raise Malformed(
            f"the entity_id {shown(wanted)} names {len(found)} of the sentence's entity_mentions. "
            "Make it name exactly one."
        )
    return found.pop()


def _relation(relation: Any, mentions: list[tuple[Any, Span]]) -> Relation:
    arguments = as_row(field(relation, "arguments"), "Arg-1", "Arg-2")
    head, tail = (_mentioned(argument, mentions) for argument in arguments)
    if arguments[0].get("role") == "Arg-2":
        head, tail = tail, head
    return Relation(as_label(field(relation, "relation_type")), head, tail)


def _event(tokens: Tokens, event: Any, mentions: list[tuple[Any, Span]]) -> Event:
    trigger = tokens.span_of(field(event, "trigger"), field(event, "event_type"), inclusive=False)
    arguments = tuple(
        _mentioned(argument, mentions)._replace(label=as_label(field(argument, "role")))
        for argument in optional_items(event, "arguments")
    )
    return Event(trigger, arguments)
