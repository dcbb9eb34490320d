"""transformers as an expert would set it up, on the same token ids as the engine."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import T5ForConditionalGeneration, logging

from e2h_core.batches import Example
from e2h_core.vocabulary import END, PAD

logging.set_verbosity_error()
logging.disable_progress_bar()

_IGNORED_LABEL = -100


def load(folder: Path, device: torch.device, attention: str = "sdpa") -> Any:
    return T5ForConditionalGeneration.from_pretrained(folder, attn_implementation=attention).to(
        device
    )


def padded(sequences: Sequence[list[int]], filler: int, device: torch.device) -> torch.Tensor:
    return pad_sequence([torch.tensor(ids) for ids in sequences], True, filler).to(device)


class Trainer:
    """Autocast, SDPA, fused AdamW and length-sorted micro-batches; optionally compiled."""

    def __init__(self, model: Any, dtype: torch.dtype) -> None:
        self.model, self.dtype = model, dtype
        self.optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0, fused=True)
        # Block by block, so that the layers share their compiled code.
        self._blocks = [*model.encoder.block, *model.decoder.block]
        self._forwards = {
            False: [block.forward for block in self._blocks],
            True: [torch.compile(block.forward, dynamic=True) for block in self._blocks],
        }
        self._losses = {False: _summed_loss, True: torch.compile(_summed_loss, dynamic=True)}

    def update(self, batch: Sequence[Example], lr: float, micro: int, compiled: bool) -> None:
        model, device = self.model.train(), self.model.device
        for block, forward in zip(self._blocks, self._forwards[compiled], strict=True):
            block.forward = forward
        batch = sorted(batch, key=lambda example: len(example[0]) + len(example[1]))
        tokens = sum(len(target) for _, target in batch)
        for start in range(0, len(batch), micro):
            sources, targets = zip(*batch[start : start + micro], strict=True)
            ids, labels = padded(sources, PAD, device), padded(targets, _IGNORED_LABEL, device)
            with torch.autocast(device.type, self.dtype, enabled=self.dtype != torch.float32):
                shifted = model.prepare_decoder_input_ids_from_labels(labels)
                logits = model(ids, ids != PAD, shifted, use_cache=False).logits
            (self._losses[compiled](logits, labels) / tokens).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        self.optimiser.param_groups[0]["lr"] = lr
        self.optimiser.step()
        self.optimiser.zero_grad()


def _summed_loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    flat = logits.flatten(0, 1).float()
    return torch.nn.functional.cross_entropy(flat, labels.flatten(), reduction="sum")


def for_decoding(model: Any, dtype: torch.dtype) -> Any:
    """A copy in the fast precision. Eager attention beats SDPA at one query on a CPU."""
    copied = copy.deepcopy(model).to(dtype).eval()
    if model.device.type == "cpu":
        for part in (copied, copied.encoder, copied.decoder):
            part.config._attn_implementation = "eager"
    return copied


def generate(
    model: Any, sources: Sequence[list[int]], size: int, max_tokens: int
) -> list[list[int]]:
    """Greedy answers, decoded in batches of similar length."""
    order = sorted(range(len(sources)), key=lambda index: len(sources[index]))
    answers: list[list[int]] = [[] for _ in sources]
    for start in range(0, len(order), size):
        members = order[start : start + size]
        ids = padded([sources[member] for member in members], PAD, model.device)
        with torch.inference_mode():
            output = model.generate(ids, attention_mask=ids != PAD, max_new_tokens=max_tokens)
        for member, answer in zip(members, output[:, 1:].tolist(), strict=True):
            answers[member] = answer[: answer.index(END)] if END in answer else answer
    return answers
