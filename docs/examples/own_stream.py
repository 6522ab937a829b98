"""A library's own EventStream, with no LLM in it: hashing files, with progress that can be stopped."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import anyio

from anyio_events import EventStream


@dataclass(frozen=True)
class Hashed:
    path: str


@dataclass(frozen=True)
class Finished:
    digests: dict[str, str]
    why: str


Hashing = EventStream[Hashed | Finished, dict[str, str]]


def hash_files(paths: Sequence[str]) -> Hashing:
    """However it ends, the last event is ``Finished``, and the result has the digests so far."""
    digests: dict[str, str] = {}

    async def produce(events: Hashing) -> None:
        for path in paths:
            digests[path] = hashlib.sha256(await anyio.Path(path).read_bytes()).hexdigest()
            await events.send(Hashed(path))
        events.push(Finished(digests, "done"))

    events = Hashing(
        is_complete=lambda event: isinstance(event, Finished),
        extract_result=lambda event: digests,
        on_abort=lambda: Finished(digests, "aborted"),
        on_error=lambda error: Finished(digests, type(error).__name__),
    )
    return events.running(produce)


async def main() -> None:
    async with hash_files([__file__, "no such file"]) as events:
        async for event in events:
            match event:
                case Hashed():
                    print("hashed a file")
                case Finished(digests, why):
                    print(f"{why} after {len(digests)} of 2 files")


if __name__ == "__main__":
    anyio.run(main)
