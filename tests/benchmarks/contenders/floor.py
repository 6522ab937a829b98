"""The floor: our transport reads the same bytes, and decodes nothing."""

from contextlib import aclosing, asynccontextmanager

from anyio_events.http import Http


@asynccontextmanager
async def connect(job, variant):
    async def ask(prompt):
        size = 0
        async with aclosing(await http.post(job.url, {}, prompt.encode())) as reply:
            while data := await reply.read():
                size += len(data)
        return size

    async with aclosing(Http()) as http:
        yield ask
