"""Greedy decoding that drops each sentence as it finishes, and checks guesses when few are left."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import torch
from torch import Tensor

from e2h_core.engine.attention import position_bias
from e2h_core.engine.caches import GROWTH_STEP, AnswerCache, SourceCache
from e2h_core.engine.guesses import Answer, Followers
from e2h_core.engine.memory import working_bytes
from e2h_core.engine.model import encode, run_stack
from e2h_core.engine.ops import InferenceOps
from e2h_core.engine.packing import Pack, round_up
from e2h_core.engine.weights import Weights
from e2h_core.vocabulary import END

_MOST_ROWS = {"cpu": 192, "cuda": 2048}
# A step this small waits for the weights to arrive from memory, so more tokens are nearly free.
_TOKENS_PER_SMALL_STEP = 24
_MOST_GUESSES = 7
_MOST_FOLLOWERS = 2**18


class Decoder:
    """Decodes with the weights as they were when it was made."""

    def __init__(self, weights: Weights, max_tokens: int) -> None:
        self.weights, self.max_tokens = weights, max_tokens
        self._ops = InferenceOps(weights)
        longest = round_up(max_tokens, GROWTH_STEP)
        self._bias = position_bias(weights.architecture, weights.decoder, longest)
        self._followers: Followers = {}

    @torch.inference_mode()
    def __call__(self, sources: Sequence[list[int]]) -> list[list[int]]:
        """Each source's answer: at most `max_tokens` ids, without `</s>`."""
        answers: list[list[int]] = [[] for _ in sources]
        for members in self._batches(sources):
            if len(self._followers) > _MOST_FOLLOWERS:
                self._followers.clear()
            decoded = self._decode([sources[member] for member in members])
            for member, answer in zip(members, decoded, strict=True):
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

    def _decode(self, sources: Sequence[list[int]]) -> list[list[int]]:
        pack = Pack(sources, self.weights.device)
        source_cache = SourceCache(self._ops, pack, encode(self._ops, pack))
        answer_cache = AnswerCache(self._ops, len(sources), self._bias)
        answers = [Answer(source, self._followers) for source in sources]
        unfinished = dict(enumerate(answers))
        while unfinished:
            most = min(_TOKENS_PER_SMALL_STEP // len(unfinished) - 1, _MOST_GUESSES)
            guesses = {
                row: answer.guess(min(most, self.max_tokens - len(answer.tokens)))
                for row, answer in unfinished.items()
            }
            inputs = [
                (row, position, token)
                for row, answer in unfinished.items()
                for position, token in enumerate(
                    [answer.tokens[-1], *guesses[row]], len(answer.tokens) - 1
                )
            ]
            choices = iter(self._step(inputs, answer_cache, source_cache))
            for row, guessed in guesses.items():
                tokens = answers[row].tokens
                # A choice counts while every guess before it was the model's own choice.
                for choice, guess in zip(
                    list(islice(choices, len(guessed) + 1)), [*guessed, None], strict=True
                ):
                    tokens.append(choice)
                    if choice == END or choice != guess:
                        break
                if tokens[-1] == END or len(tokens) > self.max_tokens:
                    unfinished.pop(row).share()
        return [[token for token in answer.tokens[1:] if token != END] for answer in answers]

    def _step(
        self, inputs: list[tuple[int, int, int]], answers: AnswerCache, sources: SourceCache
    ) -> list[int]:
        """The model's choice after each token, given with its row and position."""
        # Copies of the last one round the count to three significant bits, so that shapes recur.
        spare = -len(inputs) % (1 << max(0, len(inputs).bit_length() - 3))
        columns = list(zip(*inputs, *inputs[-1:] * spare, strict=True))
        rows, positions, tokens = torch.tensor(columns, device=self.weights.device)
        answers.aim(rows, positions, max(columns[1]) + 1)
        sources.aim(rows)
        hidden = run_stack(self._ops, self.weights.decoder, tokens, answers, sources)
        return _argmax(self._ops.product(hidden, self.weights.head)).tolist()


def _argmax(logits: Tensor) -> Tensor:
    """The first best column of each row, found by blocks since `amax` is far faster on a CPU."""
    blocks = logits.view(len(logits), -1, math.gcd(logits.shape[1], 128))
    best = blocks.amax(2).argmax(1)
    within = blocks[torch.arange(len(best), device=best.device), best].argmax(1)
    return best * blocks.shape[2] + within
