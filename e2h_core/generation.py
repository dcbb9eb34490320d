"""Greedy answers as strings, shared among workers where there are several."""

from collections.abc import Sequence

import torch.distributed as dist

from e2h_core.engine.decoder import Decoder
from e2h_core.engine.optimiser import share_of
from e2h_core.engine.weights import Weights
from e2h_core.recipe import Decoding
from e2h_core.vocabulary import Vocabulary


def generate(
    weights: Weights,
    vocabulary: Vocabulary,
    sources: Sequence[list[int]],
    decoding: Decoding,
    group: dist.ProcessGroup | None = None,
) -> list[str]:
    # transformers counts the start token towards a generation's length, and so does the paper.
    decoder = Decoder(weights, decoding.max_target_tokens - 1)
    answers = [vocabulary.decode(ids) for ids in decoder(sources[share_of(group)])]
    if not group:
        return answers
    shares: list[list[str]] = [[] for _ in range(group.size())]
    dist.all_gather_object(shares, answers, group)
    return [shares[index % len(shares)][index // len(shares)] for index in range(len(sources))]
