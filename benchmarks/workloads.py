"""The models and the real batches that the benchmarks run on."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import torch
from huggingface_hub import snapshot_download

from e2h_core import corpora
from e2h_core.batches import Batches, Example, encode_sources
from e2h_core.curriculum import main_instances, training_instances
from e2h_core.engine import model
from e2h_core.engine.weights import Weights
from e2h_core.recipe import Decoding, Precision, Recipe
from e2h_core.records import Corpus, Sentence
from e2h_core.tasks import Task, task_for
from e2h_core.vocabulary import Vocabulary


def sources_of(
    task: Task, vocabulary: Vocabulary, sentences: Sequence[Sentence]
) -> list[list[int]]:
    instances = main_instances(task, sentences)
    return encode_sources(vocabulary, instances, Decoding().max_input_tokens)[0]


@dataclass(frozen=True)
class Bench:
    device: torch.device
    precision: Precision
    data_dir: Path | None
    compile_peer: bool = False

    @classmethod
    def on(cls, device: str) -> "Bench":
        """In the device's best precision, on the datasets in E2H_DATA or the cache."""
        if device == "cuda":
            has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            has_bf16 = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
        data_dir = Path(named) if (named := os.environ.get("E2H_DATA")) else None
        return cls(torch.device(device), "bf16" if has_bf16 else "fp32", data_dir)

    def folder(self, name: str) -> Path:
        patterns = ["*.json", "spiece.model", "model.safetensors"]
        return Path(snapshot_download(f"google-t5/{name}", allow_patterns=patterns))

    def weights(self, folder: Path) -> Weights:
        return model.load(folder, self.precision, self.device)

    def corpus(self, name: str) -> Corpus:
        # Only CASIE's dev file has a checksum of known content, so it stands in for train.
        splits = ("dev",) if name == "casie" else ("train", "dev", "test")
        return corpora.load(name, self.data_dir, splits=splits)

    def recipe(self, kind: str, batch_size: int, epochs: int = 1, lr: float = 1e-4) -> Recipe:
        return Recipe(
            (kind,),
            seed=1,
            epochs=epochs,
            lr=lr,
            batch_size=batch_size,
            empty_ratio=0.1 if kind == "easy" else None,
            m=1 if kind == "hard" else None,
            decoding=Decoding(self.precision),
        )

    def batches(
        self, folder: Path, dataset: str, kind: str, size: int, count: int
    ) -> list[list[Example]]:
        """The first random batches of a stage."""
        corpus, recipe = self.corpus(dataset), self.recipe(kind, size)
        task, sentences = task_for(corpus), next(iter(corpus.splits.values()))
        instances = training_instances(task, sentences, recipe)
        return list(islice(Batches(task, instances, Vocabulary(folder), recipe).epoch(0), count))
