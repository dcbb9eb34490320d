"""What a stage says about itself, while it trains and when it is done."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Epoch:
    loss: float
    dev_f1: float
    tokens: int
    """Source and target tokens trained on."""
    seconds: float
    """Training and dev decoding."""
    cut_targets: int


@dataclass(frozen=True)
class Progress:
    epochs: tuple[Epoch, ...]
    """The finished ones, those before a resume included."""
    updates: int
    total_updates: int
    loss: float
    """The mean over the current epoch so far."""


@dataclass(frozen=True)
class Trained:
    epochs: tuple[Epoch, ...]
    best_epoch: int
    """Counted from 1."""
    instances: int
    cut_inputs: int
    cut_dev_inputs: int
    weights_sha256: str
    hardware: str
