"""Streaming from synchronous code, through anyio's blocking portal. Takes a vendor/id, if you have a key."""

import sys
from collections.abc import Iterator

from anyio.from_thread import BlockingPortal, start_blocking_portal

from anyio_events import Client, Model
from anyio_events.testing import ScriptedModel


def stream_text(portal: BlockingPortal, client: Client, model: Model | str, prompt: str) -> Iterator[str]:
    """Closing this generator closes the request."""
    with portal.wrap_async_context_manager(client.stream(model, prompt)) as events:
        while True:
            event = portal.call(events.receive)
            if event.type == "text_delta":
                yield event.delta
            elif event.type == "done" or event.type == "error":
                return event.partial.raise_for_error()


def main() -> None:
    model = sys.argv[1] if sys.argv[1:] else ScriptedModel("Hello from another thread.")
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client()) as client:
        for text in stream_text(portal, client, model, "Say hello."):
            print(text, end="", flush=True)
    print()


if __name__ == "__main__":
    main()
