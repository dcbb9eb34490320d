"""A long-lived Ray actor that carries out one order at a time, a slice per call."""

import time

from e2h_core.progress import Progress
from grid.news import Failed, Finished
from grid.work import EvaluationOrder, Steps, TrainingOrder

_SLICE_SECONDS = 0.5


class Worker:
    """The driver pulls each slice, so it can change the threads, or stop, between any two."""

    def __init__(self, on_gpu: bool) -> None:
        import torch

        from e2h_core.engine.memory import keep_freed_memory

        keep_freed_memory()
        self._device = torch.device("cuda" if on_gpu else "cpu")
        self._steps: Steps | None = None

    def advance(
        self, threads: int, order: TrainingOrder | EvaluationOrder | None = None
    ) -> Progress | Finished | Failed:
        import torch

        from e2h_core.engine.memory import return_freed_memory

        torch.set_num_threads(threads)
        deadline = time.monotonic() + _SLICE_SECONDS
        outcome: Finished | Failed
        try:
            self._steps = order.steps(self._device) if order else self._steps
            assert self._steps is not None
            while True:
                progress = next(self._steps)
                if time.monotonic() > deadline:
                    return progress
        except StopIteration as end:
            outcome = Finished(end.value)
        except Exception as error:
            outcome = Failed.of(error)
        self._steps = None
        return_freed_memory()
        return outcome
