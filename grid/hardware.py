"""The precision that `auto` means on this machine, found without the seconds of importing torch."""

import os
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

from e2h_core.recipe import Precision

_FIRST_BF16_CAPABILITY = 8.0


def gpu_capabilities() -> list[float]:
    """The compute capability of each NVIDIA GPU, or nothing if torch cannot use them."""
    torch = find_spec("torch")
    libraries = Path(torch.origin).with_name("lib") if torch and torch.origin else Path()
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if hidden or not any(libraries.glob("*torch_cuda.*")) or not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True)
    return [] if answer.returncode else [float(line) for line in answer.stdout.split()]


def best_precision() -> Precision:
    """bf16 where the hardware multiplies it natively. Never fp16, in which T5 overflows."""
    if capabilities := gpu_capabilities():
        return "bf16" if min(capabilities) >= _FIRST_BF16_CAPABILITY else "fp32"
    cpu = Path("/proc/cpuinfo")
    flags = set(cpu.read_text().split()) if cpu.exists() else set()
    return "bf16" if flags & {"avx512_bf16", "amx_bf16"} else "fp32"
