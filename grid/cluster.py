"""Starting or joining Ray, with its output sent to a log file."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from e2h_core.errors import Unavailable
from e2h_core.recipe import Precision
from grid.hardware import best_precision, gpu_capabilities

_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # else `uv run` uploads the whole current folder
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # it would ask the cloud's metadata service
    "TOKENIZERS_PARALLELISM": "false",
}
_EMBEDDED = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to loopback, on Linux too
    "GLOO_SOCKET_IFNAME": _LOOPBACK,
    "NCCL_SOCKET_IFNAME": _LOOPBACK,
}


@dataclass(frozen=True)
class Node:
    id: str
    cores: int
    gpus: int
    memory: float


@dataclass(frozen=True)
class Cluster:
    nodes: list[Node]
    """Those that will train: the ones with GPUs, if any has them."""
    embedded: bool

    @property
    def on_gpus(self) -> bool:
        return any(node.gpus for node in self.nodes)

    def precision(self) -> Precision:
        """What `auto` means: bf16 only if every node has it."""
        import ray

        probe = ray.remote(num_cpus=0)(best_precision)
        answers = ray.get([probe.options(**pinned_to(node)).remote() for node in self.nodes])
        return "fp32" if "fp32" in answers else "bf16"


def pinned_to(node: Node) -> dict[str, object]:
    return {"label_selector": {"ray.io/node-id": node.id}}


@contextmanager
def connected(address: str | None, log: Path) -> Iterator[Cluster]:
    """Join the cluster at `address`, or run one inside this command."""
    os.environ.update(_ALWAYS if address else _ALWAYS | _EMBEDDED)
    os.environ.setdefault("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")  # a tenth of the page faults
    with _output_to(log):
        import ray

        try:
            _initialise(address)
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            nodes = [
                Node(node["NodeID"], int(has.get("CPU", 0)), int(has.get("GPU", 0)), has["memory"])
                for node in ray.nodes()
                if node["Alive"] and (has := node["Resources"])
            ]
            usable = [node for node in nodes if node.gpus] or [node for node in nodes if node.cores]
            yield Cluster(usable, embedded=not address)
        finally:
            ray.shutdown()


def _initialise(address: str | None) -> None:
    import ray
    from ray._private.node import Node as RayNode

    options: dict[str, object] = {}
    if not address:
        # Even without dashboard or statistics, the API server asks for cloud metadata.
        RayNode.start_api_server = lambda *args, **kwargs: None
        options = {"include_dashboard": False, "object_store_memory": 256 * 2**20}
        if not gpu_capabilities():
            options["num_gpus"] = 0  # Ray would count those that this torch cannot use
    try:
        ray.init(address=address or "local", logging_level=logging.WARNING, **options)
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise Unavailable(f"Ray could not start or connect ({reason}).") from error


@contextmanager
def _output_to(log: Path) -> Iterator[None]:
    """Redirect by descriptor, which also catches Ray's native code and its child processes."""
    log.parent.mkdir(parents=True, exist_ok=True)
    originals = {stream: os.dup(stream.fileno()) for stream in (sys.stdout, sys.stderr)}
    with log.open("ab") as file:
        for stream in originals:
            stream.flush()
            os.dup2(file.fileno(), stream.fileno())
    try:
        yield
    finally:
        for stream, original in originals.items():
            stream.flush()
            os.dup2(original, stream.fileno())
            os.close(original)
