"""`python -m benchmarks.engine`: the engine and its peers in turns, on the same work."""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import replace

from benchmarks.decoding import decodes
from benchmarks.timing import Row
from benchmarks.updates import updates
from benchmarks.workloads import Bench
from e2h_core.engine.memory import keep_freed_memory

MODELS = {"cpu": ("t5-small", "t5-base"), "cuda": ("t5-base", "t5-large")}


def _rows(bench: Bench, wanted: str) -> Iterator[Row]:
    for cases in (updates, decodes):
        for name in MODELS[bench.device.type]:
            yield from cases(bench, name, wanted)


def _described(row: Row) -> str:
    peak = f", {row['share_of_peak']:.0%} of peak" if "share_of_peak" in row else ""
    lines = [f"{row['case']}: {row['seconds']:.3f} s, {row['speedup']:.2f}x the best peer{peak}"]
    lines += [f"    {seconds:8.3f} s  {name}" for name, seconds in row["peers"].items()]
    lines += [f"    dev F1 {f1:.2f}  {name}" for name, f1 in row.get("dev_f1", {}).items()]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=MODELS, default="cpu")
    parser.add_argument(
        "--precision", choices=("bf16", "fp32"), help="default: the hardware's best"
    )
    parser.add_argument(
        "--only", default="", help="cases whose name holds this, as 'update t5-small'"
    )
    parser.add_argument("--no-compile", action="store_true", help="leave out the compiled peer")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    keep_freed_memory()  # which speeds the peers up too
    bench = replace(Bench.on(options.device), compile_peer=not options.no_compile)
    bench = replace(bench, precision=options.precision or bench.precision)
    rows = []
    for row in _rows(bench, options.only):
        rows.append(row)
        print(_described(row), file=sys.stderr if options.json else sys.stdout, flush=True)
    if options.json:
        print(json.dumps(rows))


if __name__ == "__main__":
    main()
