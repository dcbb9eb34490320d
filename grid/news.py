"""What the scheduler tells about a job."""

import traceback
from dataclasses import dataclass

from e2h_core.errors import Diverged, InputError
from e2h_core.progress import Progress, Trained


@dataclass(frozen=True)
class Started:
    pass


@dataclass(frozen=True)
class Finished:
    trained: Trained | None


@dataclass(frozen=True)
class Failed:
    reason: str
    may_pass: bool = False
    """A process died, so another attempt could succeed."""

    @classmethod
    def of(cls, error: BaseException) -> "Failed":
        traceback.print_exception(error)  # reaches the log
        worded = isinstance(error, Diverged | InputError)
        message = str(error).strip().partition("\n")[0]
        return cls(message if worded else f"{type(error).__name__}: {message}")


@dataclass(frozen=True)
class Blocked:
    """The job's parent failed."""


News = Started | Progress | Finished | Failed | Blocked
