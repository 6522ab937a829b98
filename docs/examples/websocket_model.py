"""A model behind a WebSocket, with a made-up server to talk to. It needs the package websockets, and so asyncio."""

import asyncio
import json

import attrs
from websockets import ConnectionClosed, InvalidHandshake, InvalidStatus
from websockets.asyncio.client import connect
from websockets.asyncio.server import ServerConnection, serve

from anyio_events import ReplyError, stream
from anyio_events.provider import Call, InProcessModel


@attrs.frozen
class SocketModel(InProcessModel):
    """Retries, the idle timeout and aborts need no code here: they cancel ``answer``, or call it again."""

    url: str = attrs.field(kw_only=True)

    async def answer(self, call: Call) -> None:
        key = await call.api_key("ACME_API_KEY")
        if key is None:
            raise ReplyError("set ACME_API_KEY, or pass api_key=", "auth")
        try:
            socket = await connect(self.url, additional_headers={"authorization": f"Bearer {key}", **call.headers})
        except InvalidStatus as refusal:
            raise ReplyError.from_payload(bytes(refusal.response.body), status=refusal.response.status_code) from None
        except (OSError, InvalidHandshake) as error:
            raise ReplyError(f"could not connect: {error}", "network") from None

        writer = call.writer
        try:
            await socket.send(json.dumps({"model": self.id, "prompt": call.request.context.messages[-1].text}))
            while not writer.terminal:
                event = json.loads(await socket.recv())
                writer.text("answer", event.get("text"))
                writer.set_usage(input=event.get("tokens_in"), output=event.get("tokens_out"))
                if event.get("done"):
                    writer.finish()
                await writer.wait_for_reader()
        except ConnectionClosed as error:
            raise ReplyError(f"the socket closed early: {error}", "network") from None
        finally:
            socket.transport.abort()  # A closing handshake would have to wait, which a cancelled task can't.


async def main() -> None:
    connections = 0

    async def acme(socket: ServerConnection) -> None:
        nonlocal connections
        connections += 1
        prompt = json.loads(await socket.recv())["prompt"]
        if connections > 1:  # The first connection is dropped, to show a retry.
            for word in f"You said: {prompt}".split():
                await socket.send(json.dumps({"text": f"{word} "}))
            await socket.send(json.dumps({"done": True, "tokens_in": 3, "tokens_out": 5}))

    async with serve(acme, "127.0.0.1", 0) as server:
        port = next(iter(server.sockets)).getsockname()[1]
        model = SocketModel("anvil", "acme-socket", "acme", url=f"ws://127.0.0.1:{port}")
        async with stream(model, "Hello there", api_key="a-key") as events:
            async for text in events.text_deltas():
                print(text, end="", flush=True)
    print(f"({connections} connections, {events.result_nowait().usage.total_tokens} tokens)")


if __name__ == "__main__":
    asyncio.run(main())
