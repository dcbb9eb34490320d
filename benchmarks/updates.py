"""Training updates, dropout on, at the paper's batch sizes."""

from collections.abc import Iterator, Sequence
from functools import partial

import torch

from benchmarks import stock
from benchmarks.timing import OURS, Row, interleaved, row, seconds_of
from benchmarks.workloads import Bench
from e2h_core.architecture import Architecture
from e2h_core.batches import Example
from e2h_core.engine import products
from e2h_core.engine.optimiser import Optimiser

STAGES = {
    "t5-small": [
        ("rest14", "main"),
        ("conll03", "easy"),
        ("rest15-asqp", "hard"),
        ("scierc", "hard"),
        ("casie", "main"),
    ],
    "t5-base": [("rest15-aste", "main"), ("scierc", "easy")],
    "t5-large": [("rest15-aste", "main"), ("scierc", "hard"), ("casie", "main")],
}
_ROUNDS = {"cpu": 2, "cuda": 10}
_MICRO_BATCHES = {"cpu": (4, 8, 16), "cuda": (16, 32, 64)}
_LR = 1e-5


def peak_flops(dtype: torch.dtype, device: torch.device) -> float:
    """The best rate of a large square product in 30 tries."""
    size = 2048 if device.type == "cpu" else 8192
    matrix = torch.randn(size, size, device=device).to(dtype)
    return (
        2 * size**3 / min(seconds_of(products.linear, matrix, matrix, pause=0) for _ in range(30))
    )


def useful_flops(sizes: Architecture, batch: Sequence[Example]) -> float:
    """The model's dense products on real tokens, forward and backward, zeros included."""
    width, inner = sizes.width, sizes.attention_width
    feed_forward = (2 + sizes.gated) * width * sizes.feed_forward_width
    total = 0
    for source, target in ((len(source), len(target)) for source, target in batch):
        total += (
            sizes.encoder_layers * source * (4 * width * inner + feed_forward + 2 * source * inner)
        )
        per_target = 6 * width * inner + feed_forward + (target + 2 * source) * inner
        total += sizes.decoder_layers * (target * per_target + source * 2 * width * inner)
        total += target * width * sizes.vocabulary_size
    return 6 * total


def updates(bench: Bench, name: str, wanted: str) -> Iterator[Row]:
    cases = {f"update {name} {dataset} {kind}": (dataset, kind) for dataset, kind in STAGES[name]}
    if not (cases := {case: stage for case, stage in cases.items() if wanted in case}):
        return
    folder, rounds = bench.folder(name), _ROUNDS[bench.device.type]
    ours = Optimiser(bench.weights(folder), dropout=0.1)
    peer = stock.Trainer(stock.load(folder, bench.device), ours.weights.dtype)
    peak = peak_flops(ours.weights.dtype, bench.device)
    for case, stage in cases.items():
        *batches, warm_up = bench.batches(
            folder, *stage, 32 if name == "t5-large" else 64, rounds + 1
        )
        seconds = _race(bench, ours, peer, warm_up, batches)
        flops = sum(useful_flops(ours.weights.architecture, batch) for batch in batches) / rounds
        yield row(case, seconds, share_of_peak=flops / seconds[OURS] / peak, peak_gflops=peak / 1e9)


def _race(
    bench: Bench,
    ours: Optimiser,
    peer: stock.Trainer,
    warm_up: list[Example],
    batches: list[list[Example]],
) -> dict[str, float]:
    def stock_update(micro: int, compiled: bool, index: int) -> None:
        peer.update(batches[index], _LR, micro, compiled)

    ours.update(warm_up, _LR, "warm-up")
    rivals = {OURS: lambda index: ours.update(batches[index], _LR, str(index))}
    peers = {}
    for compiled in {False, bench.compile_peer}:
        micros = _MICRO_BATCHES[bench.device.type]
        peer.update(warm_up, _LR, micros[-1], compiled)
        for micro in micros:
            title = f"transformers{' compiled' if compiled else ''}, micro-batches of {micro}"
            peers[title] = partial(stock_update, micro, compiled)
    return interleaved({**rivals, **peers}, len(batches))
