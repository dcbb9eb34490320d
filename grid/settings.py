"""A run's settings, and the part of them that each stage reads."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from e2h_core.errors import unknown
from e2h_core.recipe import STAGE_KINDS, Decoding, Precision, Recipe

Count = Annotated[int, Field(ge=1, le=100_000, strict=True)]
Share = Annotated[float, Field(ge=0, le=1)]
Length = Annotated[int, Field(ge=8, le=4096, strict=True)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Epochs(Strict):
    easy: Count
    hard: Count
    main: Count


class Settings(Strict):
    """Those without a default come from the paper, by dataset and model size."""

    lr: float = Field(gt=0)
    m: int = Field(ge=1, le=100, strict=True)
    """Partners for each sentence in the hard stage."""
    batch_size: Count
    epochs: Epochs
    empty_ratio: Share
    """The largest share of empty targets within a skill."""
    noise: Share
    warmup: Share
    dropout: float = Field(default=0.1, ge=0, lt=1)
    max_input_tokens: Length = 384
    max_target_tokens: Length = 256
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    limit: int | None = Field(default=None, ge=1, strict=True)
    """Keeps the first sentences of each split."""
    train_fraction: float = Field(default=1.0, gt=0, le=1)

    @field_validator("*", mode="before")
    @classmethod
    def _is_no_truth_value(cls, value: object, info: ValidationInfo) -> object:
        if isinstance(value, bool):
            raise ValueError(
                f"{info.field_name} is {value}, as YAML reads yes and no. Give a number."
            )
        return value

    def decoding(self, hardware_precision: Precision) -> Decoding:
        precision = hardware_precision if self.precision == "auto" else self.precision
        return Decoding(precision, self.max_input_tokens, self.max_target_tokens)

    def recipe(self, kinds: tuple[str, ...], seed: int, hardware_precision: Precision) -> Recipe:
        return Recipe(
            kinds=kinds,
            seed=seed,
            epochs=getattr(self.epochs, kinds[-1]),
            lr=self.lr,
            batch_size=self.batch_size,
            warmup=self.warmup,
            dropout=self.dropout,
            empty_ratio=self.empty_ratio if "easy" in kinds else None,
            m=self.m if "hard" in kinds else None,
            noise=None if kinds == ("easy",) else self.noise,
            decoding=self.decoding(hardware_precision),
        )


def layered(*layers: Mapping[str, Any]) -> Settings:
    """Lay partial settings over one another. A lone number of epochs serves every stage."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            name, _, stage = key.partition(".")
            if name != "epochs":
                merged[key] = value
                continue
            if not isinstance(value, dict) or stage:
                value = dict.fromkeys([stage] if stage else STAGE_KINDS, value)
            merged[name] = {**merged.get(name, {}), **value}
    return Settings.model_validate(merged)


def stages_of(strategy: str) -> list[tuple[str, ...]]:
    """Split a strategy into stages, each with its kinds in the method's order."""
    stages = []
    for stage in strategy.lower().split(">"):
        kinds = [kind.strip() for kind in stage.split("+")]
        for kind in kinds:
            if kind not in STAGE_KINDS:
                hint = "Chain stages with '>' and mix them with '+'."
                raise ValueError(
                    f"strategy {strategy!r}: {unknown('stage', kind, STAGE_KINDS)} {hint}"
                )
        if len(set(kinds)) < len(kinds):
            raise ValueError(f"strategy {strategy!r} mixes a stage with itself. Name it once.")
        stages.append(tuple(sorted(kinds, key=STAGE_KINDS.index)))
    return stages
