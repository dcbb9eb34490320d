"""Greedy decoding that drops each sentence from the batch as it finishes."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from e2h_core.engine.attention import padding_bias, position_bias
from e2h_core.engine.memory import working_bytes
from e2h_core.engine.model import encode, run_stack
from e2h_core.engine.ops import InferenceOps
from e2h_core.engine.packing import Pack, Padding, round_up
from e2h_core.engine.weights import Sublayer, Weights
from e2h_core.vocabulary import END, PAD

_MOST_ROWS = {"cpu": 192, "cuda": 2048}
_CACHE_STEP = 16


class Decoder:
    """Decodes with the weights as they were when it was made."""

    def __init__(self, weights: Weights, max_tokens: int) -> None:
        self.weights, self.max_tokens = weights, max_tokens
        self.ops = InferenceOps(weights)
        longest = round_up(max_tokens, _CACHE_STEP)
        self.bias = position_bias(weights.architecture, weights.decoder, longest)

    @torch.inference_mode()
    def __call__(self, sources: Sequence[list[int]]) -> list[list[int]]:
        """Each source's answer: at most `max_tokens` ids, without `</s>`."""
        answers: list[list[int]] = [[] for _ in sources]
        for members in self._batches(sources):
            batch = _Batch(self, [sources[member] for member in members])
            for member, answer in zip(members, batch.finish(), strict=True):
                answers[member] = answer
        return answers

    def _batches(self, sources: Sequence[list[int]]) -> Iterator[list[int]]:
        """Even runs of similar length, whose caches fit even if no answer ends early."""
        sizes, weights = self.weights.architecture, self.weights
        per_token = 2 * sizes.decoder_layers * sizes.attention_width * weights.dtype.itemsize
        order = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
        while order:
            fit = working_bytes(weights) // (per_token * (len(sources[order[0]]) + self.max_tokens))
            most = max(1, min(fit, _MOST_ROWS[weights.device.type]))
            size = math.ceil(len(order) / math.ceil(len(order) / most))
            yield order[:size]
            del order[:size]


class _Batch:
    """The state of the unfinished sentences, which occupy the first rows of every cache."""

    def __init__(self, decoder: Decoder, sources: Sequence[list[int]]) -> None:
        self.decoder, self.position = decoder, 0
        ops, weights, sizes = decoder.ops, decoder.weights, decoder.weights.architecture
        self.rows = len(sources)
        pack = Pack(sources, weights.device)
        memory = encode(ops, pack)
        padding = Padding(pack, [np.arange(self.rows)], sizes.heads)
        bias = padding_bias(padding.is_padding[0], weights.dtype)
        self.source_bias = bias.repeat(1, sizes.heads, 1, 1).flatten(0, 2)
        # By the sublayer's norm: keys [rows × heads, head_width, positions] and values
        # [rows × heads, positions, head_width], so that both are read as weighted sums of rows.
        self.caches: dict[object, list[Tensor]] = {}
        for block in weights.decoder.blocks:
            cross = block.cross_attention
            assert cross and cross.memory
            (keys,), (values,) = padding.pad(ops.product(memory, cross.memory), 2)
            self.caches[cross.norm] = [keys.mT.contiguous(), values.clone()]
            self.caches[block.attention.norm] = [keys[:, :0].mT.clone(), values[:, :0].clone()]
        longest = max(sizes.head_width, decoder.bias.shape[1], self.source_bias.shape[1])
        self._counting = torch.arange(self.rows * sizes.heads * longest, device=weights.device)

    def finish(self) -> list[list[int]]:
        ops, weights = self.decoder.ops, self.decoder.weights
        answers: list[list[int]] = [[] for _ in range(self.rows)]
        unfinished = list(answers)
        tokens = [PAD] * self.rows
        while unfinished and self.position < self.decoder.max_tokens:
            # Spare rows ride along, so that the products meet few distinct shapes.
            self.rows = min(self.rows, _rounded_rows(len(tokens)))
            inputs = torch.tensor(tokens + [PAD] * (self.rows - len(tokens)), device=weights.device)
            hidden = run_stack(ops, weights.decoder, inputs, self._attend, self._attend_source)
            chosen = _argmax(ops.product(hidden, weights.head)).tolist()
            self.position += 1
            order = self._compact([token != END for token in chosen[: len(tokens)]])
            unfinished, tokens = [unfinished[row] for row in order], [chosen[row] for row in order]
            for answer, token in zip(unfinished, tokens, strict=True):
                answer.append(token)
        return answers

    def _compact(self, continues: list[bool]) -> list[int]:
        """Fill finished rows with the last unfinished ones. Returns where each row came from."""
        order = list(range(sum(continues)))
        holes = [row for row in order if not continues[row]]
        if holes:
            movers = [row for row in range(len(order), len(continues)) if continues[row]]
            weights = self.decoder.weights
            into, origin = torch.tensor([holes, movers], device=weights.device)
            for cache in (self.source_bias, *(c for pair in self.caches.values() for c in pair)):
                by_row = cache.view(len(cache) // weights.architecture.heads, -1)
                by_row.index_copy_(0, into, by_row.index_select(0, origin))
            for hole, mover in zip(holes, movers, strict=True):
                order[hole] = mover
        return order

    def _attend(self, sublayer: Sublayer, projected: Tensor) -> Tensor:
        sizes, position = self.decoder.weights.architecture, self.position
        query, key, value = projected.view(self.rows, 3, sizes.heads, -1).unbind(1)
        live = self.rows * sizes.heads
        keys, values = (cache[:live] for cache in self.caches[sublayer.norm])
        if position == values.shape[1]:
            keys, values = F.pad(keys, (0, _CACHE_STEP)), F.pad(values, (0, 0, 0, _CACHE_STEP))
            self.caches[sublayer.norm] = [keys, values]
        keys[:, :, position].view_as(key).copy_(key)
        values[:, position].view_as(value).copy_(value)
        return self._mix(query, keys, values, self.decoder.bias[:, position, : values.shape[1]])

    def _attend_source(self, sublayer: Sublayer, projected: Tensor) -> Tensor:
        keys, values = self.caches[sublayer.norm]
        live = projected.numel() // keys.shape[1]
        return self._mix(projected, keys[:live], values[:live], self.source_bias[:live])

    def _mix(self, query: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        scores = self._weighted_sums(query, keys)
        weights = scores.view(-1, *bias.shape).add_(bias).softmax(-1)
        return self._weighted_sums(weights, values).view(self.rows, -1)

    def _weighted_sums(self, vectors: Tensor, matrices: Tensor) -> Tensor:
        """Each vector times its matrix. On a CPU this is three times as fast as `bmm`."""
        count, terms, width = matrices.shape
        rows, starts = self._counting[: count * terms], self._counting[:count] * terms
        table, factors = matrices.view(-1, width), vectors.reshape(-1)
        return torch.embedding_bag(table, rows, starts, per_sample_weights=factors)[0]


def _rounded_rows(rows: int) -> int:
    """Round up to three significant bits."""
    return round_up(rows, 1 << max(0, rows.bit_length() - 3))


def _argmax(logits: Tensor) -> Tensor:
    """The first best column of each row, found by blocks since `amax` is far faster on a CPU."""
    blocks = logits.view(len(logits), -1, math.gcd(logits.shape[1], 128))
    best = blocks.amax(2).argmax(1)
    return best * blocks.shape[2] + blocks[
        torch.arange(len(best), device=best.device), best
    ].argmax(1)
