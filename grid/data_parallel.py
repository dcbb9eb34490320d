"""One stage across several workers, through Ray Train."""

import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
import torch
import torch.distributed as dist
from ray.train import RunConfig, ScalingConfig
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.train.torch import config as torch_config
from ray.util.queue import Queue

from e2h_core.engine.memory import keep_freed_memory
from e2h_core.progress import Progress
from grid.news import Failed, Finished
from grid.work import TrainingOrder

_REPORT_SECONDS = 0.5


class _FileRendezvous(torch_config._TorchBackend):
    """torch's TCP rendezvous listens on every interface. On one machine a file does as well."""

    def on_start(self, worker_group: Any, backend_config: "_OneMachine") -> None:
        worker_group.execute(torch_config._set_torch_distributed_env_vars)
        size, address = len(worker_group), backend_config.file.as_uri()
        join, backend = torch_config._setup_torch_process_group, backend_config.backend
        joining = [
            worker_group.execute_single_async(rank, join, backend, rank, size, address)
            for rank in range(size)
        ]
        ray.get(joining)


@dataclass
class _OneMachine(TorchConfig):
    file: Path = Path()

    @property
    def backend_cls(self) -> type:
        return _FileRendezvous


class _EmbeddedTrainer(TorchTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        # This one needs the dashboard, and without it stalls every stage for 12 seconds.
        unwanted = "PlacementGroupCleanerCallback"
        callbacks = super()._create_default_callbacks()
        return [callback for callback in callbacks if type(callback).__name__ != unwanted]


def _train_on_worker(config: dict[str, Any]) -> None:
    keep_freed_memory()
    torch.set_num_threads(config["threads"])
    steps, due = ray.get(config["order"]).steps(get_device(), dist.group.WORLD), 0.0
    try:
        while True:
            progress = next(steps)
            if dist.get_rank() == 0 and time.monotonic() > due:
                config["news"].put(progress)
                due = time.monotonic() + _REPORT_SECONDS
    except StopIteration as end:
        if end.value:
            config["news"].put(Finished(end.value))
    except Exception as error:
        config["news"].put(Failed.of(error))
        raise


class Team:
    """Stands in for a `Worker`. Its threads are fixed when it starts."""

    def __init__(self, workers: int, on_gpu: bool, embedded: bool) -> None:
        self._scaling = ScalingConfig(
            num_workers=workers,
            use_gpu=on_gpu,
            resources_per_worker={"GPU" if on_gpu else "CPU": 1},
        )
        self._embedded = embedded
        self._news = Queue(actor_options={"num_cpus": 0})

    def advance(
        self, threads: int, order: TrainingOrder | None = None
    ) -> Progress | Finished | Failed:
        if order:
            self._fitting = threading.Thread(target=self._fit, args=(order, threads), daemon=True)
            self._fitting.start()
        news = self._news.get()
        if isinstance(news, Progress):
            return news
        self._fitting.join()  # until then Ray Train holds the devices
        # When a worker dies, the others first report the broken connection.
        rest = self._news.get_nowait_batch(self._news.size())
        deaths = [each for each in rest if isinstance(each, Failed) and each.may_pass]
        return deaths[0] if deaths and isinstance(news, Failed) else news

    def _fit(self, order: TrainingOrder, threads: int) -> None:
        stage_folder = order.weights_file.parent
        try:
            stage_folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(suffix=".partial", dir=stage_folder) as scratch:
                backend = "nccl" if self._scaling.use_gpu else "gloo"
                local = _OneMachine(backend=backend, file=Path(scratch) / "rendezvous")
                (_EmbeddedTrainer if self._embedded else TorchTrainer)(
                    _train_on_worker,
                    train_loop_config={
                        "order": ray.put(order),
                        "news": self._news,
                        "threads": threads,
                    },
                    torch_config=local if self._embedded else TorchConfig(backend=backend),
                    scaling_config=self._scaling,
                    run_config=RunConfig(name=stage_folder.name, storage_path=scratch),
                ).fit()
        except Exception as error:
            causes = getattr(error, "worker_failures", {}).values()
            died = any(type(cause).__name__ == "WorkerHealthCheckFailedError" for cause in causes)
            self._news.put(Failed("a worker died", may_pass=True) if died else Failed.of(error))
