"""Which job holds which devices, and how many threads that leaves each. It knows nothing of Ray."""

from collections import Counter

from e2h_core.architecture import CPU_WORKING_BYTES
from e2h_core.errors import InputError
from grid.cluster import Cluster, Node
from grid.jobs import Job

_PROCESS_BYTES = 2**29
# By whether training is on a GPU. If not: two precisions, gradients, moments and the best epoch.
_HOST_BYTES_PER_PARAMETER = {False: 22, True: 8}
_MOST_THREADS_BESIDE_A_GPU = 4


class Devices:
    """A device is a GPU or, where there are none, a core. Running jobs share the idle cores."""

    def __init__(self, cluster: Cluster, workers: int) -> None:
        self.cluster, self.workers = cluster, workers
        self.held: dict[Job, list[Node]] = {}
        self.count = sum(map(self._devices_of, cluster.nodes))
        if workers > self.count:
            kind = "GPUs" if cluster.on_gpus else "cores"
            raise InputError(
                f"--workers {workers} needs as many {kind}, and there are {self.count}. "
                "Lower it, or add nodes."
            )

    def width(self, job: Job) -> int:
        return self.workers if job.trains else 1

    def take(self, job: Job) -> list[Node] | None:
        """Give a job its devices on the emptiest nodes, if they and the memory are free."""
        taken, memory = Counter[Node](), Counter[Node]()
        for holder, nodes in self.held.items():
            for node in nodes:
                taken[node] += 1
                memory[node] += self._bytes(holder)
        busy, chosen = set(taken), []
        for _ in range(self.width(job)):
            # An idle node is always tried, so that a high estimate cannot block the grid.
            roomy = [
                node
                for node in self.cluster.nodes
                if taken[node] < self._devices_of(node)
                and (node not in busy or memory[node] + self._bytes(job) <= node.memory)
            ]
            if not roomy:
                return None
            chosen.append(node := min(roomy, key=lambda node: taken[node] / self._devices_of(node)))
            taken[node] += 1
            memory[node] += self._bytes(job)
        self.held[job] = chosen
        return chosen

    def release(self, job: Job) -> list[Node]:
        return self.held.pop(job)

    def threads(self, job: Job) -> int:
        node = self.held[job][0]
        sharers = [holder for holder, nodes in self.held.items() for each in nodes if each == node]
        share, spare = divmod(node.cores, len(sharers))
        threads = max(1, share + (self.width(job) == 1 and sharers.index(job) < spare))
        return min(threads, _MOST_THREADS_BESIDE_A_GPU) if self.cluster.on_gpus else threads

    def _devices_of(self, node: Node) -> int:
        return node.gpus or node.cores

    def _bytes(self, job: Job) -> int:
        per_parameter = _HOST_BYTES_PER_PARAMETER[self.cluster.on_gpus]
        parameters = job.stage.backbone.architecture.parameters
        return _PROCESS_BYTES + CPU_WORKING_BYTES + per_parameter * parameters
