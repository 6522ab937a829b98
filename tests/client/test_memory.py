"""What a finished reply keeps."""

import gc
import weakref

import anyio
import pytest

from anyio_events import stream
from anyio_events.testing import LoopbackServer

pytestmark = pytest.mark.anyio


async def test_a_finished_stream_is_freed_without_the_garbage_collector():
    async with LoopbackServer("A reply") as server:
        gc.disable()
        try:
            async with stream(server.model(), "Hi") as events:
                message = await events.result()
            await anyio.wait_all_tasks_blocked()
            alive = weakref.ref(events)
            del events
            assert (alive(), message.text) == (None, "A reply")
        finally:
            gc.enable()
