"""The state from which an unfinished stage resumes, in one atomically replaced file."""

import json
import os
import time
from dataclasses import asdict
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from e2h_core.files import replacing
from e2h_core.progress import Epoch

_TRAINING_PER_SAVE = 30  # so that saving takes about 3% of the time at most, on any disk


class Checkpoint:
    def __init__(self, file: Path, tensors: dict[str, Tensor]) -> None:
        self.file, self.tensors = file, tensors
        self._interval = float(os.environ.get("E2H_SAVE_SECONDS", 60))
        self._due = time.monotonic() + self._interval

    def restore(self) -> list[Epoch]:
        """Fill the tensors from the file, if there is one, and return the epochs it covers."""
        try:
            opened = safe_open(self.file, "pt")
        except (FileNotFoundError, SafetensorError):  # a damaged one costs only its progress
            return []
        with opened as saved:
            for name, tensor in self.tensors.items():
                tensor.copy_(saved.get_tensor(name))
            return [Epoch(**epoch) for epoch in json.loads(saved.metadata()["epochs"])]

    def save_if_due(self, epochs: list[Epoch]) -> None:
        started = time.monotonic()
        if started < self._due:
            return
        metadata = {"epochs": json.dumps([asdict(epoch) for epoch in epochs])}
        with replacing(self.file) as partial:
            save_file(self.tensors, partial, metadata)
        ended = time.monotonic()
        self._due = ended + max(self._interval, _TRAINING_PER_SAVE * (ended - started))
