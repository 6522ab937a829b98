"""Real servers. In the test's own event loop, they are uvicorn on asyncio and hypercorn on trio."""

import socket
import sys
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import anyio
import hypercorn.trio
import uvicorn
from anyio.lowlevel import current_token

from tests.services import Server

PATIENCE = 60  # seconds, in place of the defaults of 5 or 10, which a busy machine could outlast


@asynccontextmanager
async def serve(app, *, lifespan=False):
    """Gives the port. Its send buffers are small, so that a client that doesn't read soon stalls the writes."""
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    port, stop = listener.getsockname()[1], anyio.Event()
    async with anyio.create_task_group() as group:
        if hasattr(current_token().native_token, "run_sync_soon"):
            config = hypercorn.Config.from_mapping(bind=[f"fd://{listener.detach()}"], backlog=1024, graceful_timeout=0)
            group.start_soon(partial(hypercorn.trio.serve, app, config, shutdown_trigger=stop.wait))
            shut_down = stop.set
        else:
            options = {"ws": "none", "log_config": None, "access_log": False, "timeout_graceful_shutdown": 0.01}
            server = uvicorn.Server(uvicorn.Config(app, lifespan="on" if lifespan else "off", **options))
            group.start_soon(server.serve, [listener])
            shut_down = partial(setattr, server, "should_exit", True)
        yield port
        shut_down()


class Worker(Server):
    """The support chat under uvicorn, in a process of its own."""

    def __init__(self, folder, database=None, broker=""):
        super().__init__(folder, cwd=Path(__file__).parents[2])
        self.origin = f"http://127.0.0.1:{self.port}"
        self._arguments = [str(self.port), database or f"sqlite:///{folder}/chats.db", broker, folder / "refunds"]

    def command(self):
        return [sys.executable, "-m", "tests.asgi.support_chat", *self._arguments]


async def eventually(condition):
    """For what a server of someone else's tells of by no event."""
    with anyio.move_on_after(PATIENCE):
        while not condition():
            await anyio.sleep(0.01)
    return condition()
