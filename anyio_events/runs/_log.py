"""What a run's log is, and what its two stores have in common. No I/O.

A log is a list of *chunks*, numbered from 1. A chunk is one or more events, each a line of JSON. Rules:

- A chunk's number can be written once, and a worker writes the next only after the last was accepted.
- So whoever takes over a run *seals* its log by writing an empty chunk at the next number. The old worker's next write
  is refused, and it has no way past that.
- The terminal event is not in the log, but in the run's record. One write then frees the chat and ends the run.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import attrs

PAGE = 128  # the most chunks that one read asks for, of one run


class Chunk(NamedTuple):
    run_id: str
    number: int
    data: bytes


class Page(NamedTuple):
    """Up to ``length`` chunks of a run, from the number ``start`` on."""

    run_id: str
    start: int
    length: int = PAGE


class Log(Protocol):
    """Each call serves many runs in one round trip. A store that fails raises ``OSError``."""

    async def append(self, chunks: Sequence[Chunk]) -> set[str]:
        """Write one chunk for each of some runs, and return the ids of those that were refused.

        Writing the same chunk again is accepted, so a call whose answer was lost can be repeated.
        """

    async def read(self, pages: Sequence[Page]) -> list[Chunk]:
        """The chunks of some pages, in order."""

    async def delete(self, run_ids: Sequence[str]) -> None:
        """Remove logs whose records are about to be removed."""

    async def check(self) -> None:
        """Raise unless the store answers."""


@attrs.frozen
class Ending:
    """How a run ended.

    Attributes:
        event: The terminal event's JSON; or None if the run broke off, and followers must end what is open.
        chunks: How many chunks come before it.
    """

    event: bytes | None
    chunks: int


GONE = Ending(None, 0)  # of a run whose record was deleted
