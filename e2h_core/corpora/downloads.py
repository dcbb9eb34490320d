"""Checked downloads from pinned commits."""

import hashlib
import os
from pathlib import Path
from uuid import uuid4

from e2h_core.errors import Unavailable

HOST = "https://raw.githubusercontent.com"
MIRROR_VARIABLE = "E2H_DATA_MIRROR"
TIMEOUT_SECONDS = 10.0


def address_of(origin: str) -> str:
    return f"{(os.environ.get(MIRROR_VARIABLE) or HOST).rstrip('/')}/{origin}"


def is_intact(path: Path, checksum: str) -> bool:
    """Whether the file exists and matches `sha256:HEX` or `git-blob:HEX`."""
    if not path.is_file():
        return False
    kind, _, expected = checksum.partition(":")
    content = path.read_bytes()
    if kind == "git-blob":
        return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest() == expected
    return hashlib.sha256(content).hexdigest() == expected


def download_file(address: str, path: Path, checksum: str) -> None:
    """Put the file at `path` whole and checked, or leave the folder as it was."""
    from pooch import HTTPDownloader  # Imported here because it takes longer than most loads.

    # Unique, because two commands may want the same dataset at once.
    partial = path.with_name(f"{path.name}.{uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=1 << 16)(address, partial, None)
        if not is_intact(partial, checksum):
            raise Unavailable(f"{address} sent a cut or altered file, which fails its checksum")
        partial.replace(path)
    except (OSError, ValueError) as error:
        raise Unavailable(f"cannot download {address} ({_reason(error)})") from None
    finally:
        if partial.exists():
            partial.unlink()


def _reason(error: BaseException) -> str:
    """Find the first cause, since the HTTP libraries wrap it in several layers of their own."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(error).partition(" for url: ")[0]
