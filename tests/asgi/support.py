"""A browser and its server in one object, for driving an ASGI app without sockets."""

import json

import anyio

SCOPE = {"type": "http", "method": "POST", "asgi": {"version": "3.0", "spec_version": "2.4"}}


class Browser:
    def __init__(self):
        self.messages = []
        self.gone = anyio.Event()
        self._changed = anyio.Event()
        self._request = [{"type": "http.request", "body": b"", "more_body": False}]

    async def receive(self):
        if self._request:
            return self._request.pop()
        await self.gone.wait()
        return {"type": "http.disconnect"}

    async def send(self, message):
        self.messages.append(message)
        self._changed.set()
        self._changed = anyio.Event()

    async def visit(self, app, **scope):
        await app(SCOPE | scope, self.receive, self.send)
        return self

    async def wait_for(self, text):
        with anyio.fail_after(30):
            while text not in self.body:
                await self._changed.wait()

    @property
    def writes(self):
        return [message["body"] for message in self.messages if message.get("body")]

    @property
    def body(self):
        return b"".join(self.writes)

    @property
    def forms(self):
        return [json.loads(line[6:]) for line in self.body.split(b"\n") if line.startswith(b"data: ")]


async def pieces(*chunks, then=None):
    for chunk in chunks:
        yield chunk
    if then is not None:
        raise then


async def read_all(stream):
    async with stream as events:
        return [event async for event in events], await events.result()


def frames_of(text):
    return [json.loads(line[6:]) for line in text.split("\n") if line.startswith("data: {")]


def ids_of(text):
    return [line[4:] for line in text.split("\n") if line.startswith("id: ")]
