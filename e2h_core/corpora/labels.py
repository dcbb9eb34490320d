"""Turns the labels that files use into the names that prompts use."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, count

from e2h_core.records import Event, Relation, Schema, Sentence, Span

Splits = Mapping[str, Sequence[Sentence]]

_CAMEL_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def readable(label: str) -> str:
    """Spell `OrgBased_In` as `org based in`."""
    words = _CAMEL_BOUNDARY.sub(" ", label).replace("-", " ").replace("_", " ").lower().split()
    return " ".join(words) or label


def seen_in_training(splits: Splits) -> Schema:
    """Collect the labels of every split but test, which must not shape a prompt."""
    return Schema.of(chain.from_iterable(splits[split] for split in splits if split != "test"))


def with_names(
    splits: Splits,
    known: Schema | None = None,
    aliases: Mapping[str, str] | None = None,
    *,
    ignore_case: bool = False,
) -> Splits:
    """Give each label its name in the `known` schema, or else a readable name of its own."""
    known, aliases = known or Schema(), aliases or {}
    seen, held_out = seen_in_training(splits), Schema.of(splits.get("test", ()))
    identity: Callable[[str], str] = str.casefold if ignore_case else str
    # Entity and event labels take the same place in a target, so they must differ from each other.
    spans = _choose_names(
        [seen.entities + seen.events, held_out.entities + held_out.events],
        _spellings(known.entities + known.events, aliases),
        identity,
    )
    links = _choose_names([seen.links, held_out.links], _spellings(known.links, aliases), identity)
    if all(label == name for label, name in chain(spans.items(), links.items())):
        return splits
    return {
        split: [_renamed(sentence, spans, links) for sentence in sentences]
        for split, sentences in splits.items()
    }


def _letters(label: str) -> str:
    return re.sub(r"[\s_-]", "", label).casefold()


def _spellings(names: Sequence[str], aliases: Mapping[str, str]) -> dict[str, str]:
    spelled = {name: name for name in names} | dict(aliases)
    return {_letters(label): name for label, name in spelled.items() if name in names}


def _choose_names(
    rounds: Iterable[Sequence[str]], known: Mapping[str, str], identity: Callable[[str], str]
) -> dict[str, str]:
    """Name labels round by round, so that a later label never changes an earlier one's name."""
    names: dict[str, str] = {}
    chosen: dict[str, str] = {}
    taken = set(known.values())
    for labels in rounds:
        distinct = {identity(label): label for label in labels}
        claims = Counter(map(readable, distinct.values()))
        for label in labels:
            if identity(label) not in chosen:
                # ACE writes an event type after its group, as Life.Die or Life:Die.
                name = known.get(_letters(re.split("[.:]", label)[-1]))
                name = name or _free_name(label, claims[readable(label)] > 1, taken)
                chosen[identity(label)] = name
                taken.add(name)
            names[label] = chosen[identity(label)]
    return names


def _free_name(label: str, contested: bool, taken: set[str]) -> str:
    """Labels that would read the same keep their own spelling, numbered as a last resort."""
    preferred = [label] if contested else [readable(label), label]
    numbered = (f"{label} {number}" for number in count(2))
    return next(name for name in chain(preferred, numbered) if name not in taken)


def _renamed(sentence: Sentence, spans: Mapping[str, str], links: Mapping[str, str]) -> Sentence:
    def named(span: Span, names: Mapping[str, str] = spans) -> Span:
        return Span(span.start, span.end, names[span.label])

    relations = [
        Relation(links[label], named(head), named(tail)) for label, head, tail in sentence.relations
    ]
    events = [
        Event(named(trigger), tuple(named(argument, links) for argument in arguments))
        for trigger, arguments in sentence.events
    ]
    entities = tuple(map(named, sentence.entities))
    return Sentence(sentence.tokens, entities, tuple(relations), tuple(events), sentence.quads)
