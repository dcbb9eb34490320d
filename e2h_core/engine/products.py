"""Matrix products by the fastest route that each device has."""

import platform

import torch
from torch import Tensor

_X86_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")


def _onednn_takes(tensor: Tensor) -> bool:
    if not (_X86_ONEDNN and tensor.is_cpu):
        return False
    return tensor.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()


def linear(rows: Tensor, matrix: Tensor) -> Tensor:
    """`rows @ matrix.T`. torch sends fp32 to MKL, which has half of oneDNN's speed on AMD."""
    if matrix.is_mkldnn or (rows.dtype == torch.float32 and _onednn_takes(rows)):
        return torch.ops.mkldnn._linear_pointwise.default(rows, matrix, None, "none", [], "")
    return rows @ matrix.T


def prepared(matrix: Tensor) -> Tensor:
    """Lay a matrix out once for many calls of `linear` with few rows."""
    return torch.ops.mkldnn._reorder_linear_weight(matrix, 64) if _onednn_takes(matrix) else matrix


def weighted_sums(table: Tensor, lines: Tensor, starts: Tensor, factors: Tensor) -> Tensor:
    """Sum lines of `table`, each times its factor. A new sum begins at each of `starts`."""
    return torch.embedding_bag(table, lines, starts, per_sample_weights=factors)[0]
