"""How many tokens a stage will train on, and how long that has taken before."""

import math
from collections import defaultdict
from dataclasses import replace

from e2h_core.curriculum import training_instances
from e2h_core.tasks import task_for
from grid.plan import Stage
from grid.store import Store

_SENTENCES_COUNTED = 400


class Estimator:
    def __init__(self, store: Store) -> None:
        self._per_epoch: dict[tuple[object, ...], float] = {}
        self._measured: dict[tuple[str, str], list[tuple[int, float]]] = defaultdict(list)
        for manifest in store.manifests():
            kind = manifest["revision"], manifest["settings"]["decoding"]["precision"]
            self._measured[kind].append((manifest["tokens"], manifest["seconds"]))

    def tokens(self, stage: Stage) -> int:
        """Source and target tokens over all epochs, counted on evenly spaced sentences."""
        recipe = replace(stage.recipe, seed=0)
        key = (stage.train, stage.backbone.revision, recipe.kinds, recipe.m, recipe.empty_ratio)
        if key not in self._per_epoch:
            sentences, encode = stage.train.sentences, stage.backbone.vocabulary.encode
            counted = sentences[:: math.ceil(len(sentences) / _SENTENCES_COUNTED)]
            instances = training_instances(task_for(stage.corpus), counted, recipe)
            tokens = sum(len(encode(each.source)) + len(encode(each.target)) for each in instances)
            self._per_epoch[key] = tokens * len(sentences) / len(counted)
        return round(self._per_epoch[key] * recipe.epochs)

    def seconds(self, stage: Stage) -> float | None:
        """At the pace of the stored stages of the same model and precision, if there are any."""
        measured = self._measured[stage.backbone.revision, stage.recipe.decoding.precision]
        if not measured:
            return None
        tokens, seconds = map(sum, zip(*measured, strict=True))
        return self.tokens(stage) * seconds / tokens
