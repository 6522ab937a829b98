"""Waking a task that serves many others."""

import anyio


class Signal:
    """Tells a task that there is work. Unlike an event, it can be used again."""

    def __init__(self) -> None:
        self._event = anyio.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self) -> None:
        await self._event.wait()
        self._event = anyio.Event()
