"""A stream of events with one result, and a task that its block owns. Knows nothing of LLMs or HTTP."""

from ._caller import wait_while_caller_is_cancelled
from ._combine import merge, reading, tee
from ._future import ResultFuture
from ._interrupts import call_hook, uninterruptible
from ._loop import Loop, current_clock
from ._stream import DEFAULT_MAX_BUFFER, EventStream, NoResultError
from ._task import OwnedTask, run_to_the_end

__all__ = [
    "DEFAULT_MAX_BUFFER",
    "EventStream",
    "Loop",
    "NoResultError",
    "OwnedTask",
    "ResultFuture",
    "call_hook",
    "current_clock",
    "merge",
    "reading",
    "run_to_the_end",
    "tee",
    "uninterruptible",
    "wait_while_caller_is_cancelled",
]
