"""What a finished reply keeps."""

import gc
import re
import socket
import threading
import tracemalloc
import weakref

import anyio
import pytest

from anyio_events import FileContent, Model, UserMessage, complete, stream
from anyio_events.testing import LoopbackServer, encode_reply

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


@pytest.mark.parametrize(
    "api", ["anthropic-messages", "openai-completions", "openai-responses", "google-generative-ai"]
)
async def test_a_turn_neither_encodes_nor_copies_a_file_of_the_history(api):
    size = 4_000_000
    history = [UserMessage(["Read this.", FileContent(b"%PDF-1.4\n" + bytes(size), name="report.pdf")])]
    answer = b"".join(encode_reply(api, "Done."))
    received = []

    def serve():  # LoopbackServer would keep each request, in this same process.
        for _ in range(4):
            with listener.accept()[0] as connection:
                head, _, body = connection.recv(65536).partition(b"\r\n\r\n")
                received.append(int(re.search(rb"content-length: (\d+)", head)[1]))
                left = received[-1] - len(body)
                while left and (piece := connection.recv(65536)):
                    left -= len(piece)
                connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(answer), answer))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        model = Model("m", api, "test", f"http://127.0.0.1:{listener.getsockname()[1]}")
        history += [await complete(model, history), UserMessage("More.")]
        tracemalloc.start()
        try:
            for _ in range(3):
                history += [await complete(model, history), UserMessage("More.")]
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert [message.text for message in history[1::2]] == ["Done."] * 4
    assert min(received) > size > 2 * peak
