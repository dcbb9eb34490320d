"""MRC-NER: a record for each pair of sentence and label, end included."""

from e2h_core.corpora.formats.source import Source
from e2h_core.corpora.formats.tokens import Tokens
from e2h_core.corpora.formats.values import Malformed, as_text, field, items, shown
from e2h_core.records import Sentence


def read(source: Source) -> list[Sentence]:
    sentences: dict[str, Sentence] = {}
    for record in source.records():
        question = as_text(field(record, "qas_id"), "qas_id")
        tokens = Tokens(as_text(field(record, "context"), "the context").split())
        starts, ends = items(record, "start_position"), items(record, "end_position")
        if len(starts) != len(ends):
            raise Malformed(
                f"the starts {shown(starts)} and ends {shown(ends)} do not pair up. "
                "Give each entity one of each."
            )
        entities = tuple(
            tokens.span(start, end, field(record, "entity_label"), inclusive=True)
            for start, end in zip(starts, ends, strict=True)
        )
        sentence_id = question.partition(".")[0]
        so_far = sentences.get(sentence_id, Sentence(tokens.words))
        if so_far.tokens != tokens.words:
            raise Malformed(
                f"qas_id {shown(question)} has another context than the earlier records of "
                "its sentence. Give each sentence its own number before the dot."
            )
        sentences[sentence_id] = Sentence(tokens.words, so_far.entities + entities)
    return list(sentences.values())
