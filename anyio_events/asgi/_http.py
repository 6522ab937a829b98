"""The little of HTTP that :class:`ChatApp` needs: a JSON body in, and a JSON body or a refusal out."""

from collections.abc import Mapping

import anyio

from ..llm import encode_json
from ._connection import Receive, Scope, Send, body_message, raw_headers

_BODY_SILENCE = 60  # seconds


class Refusal(Exception):
    """Ends a request with an HTTP error. Its text goes to the client."""

    def __init__(self, status: int, text: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(text)
        self.status, self.headers = status, headers


class ClientLeft(Exception):
    """The client went away before it had sent its whole request."""


def header(scope: Scope, name: bytes) -> str:
    return next((str(value, "latin-1") for key, value in scope.get("headers", ()) if key == name), "")


def path_in_app(scope: Scope) -> str:
    """The decoded path, without the prefix under which the app is mounted and the slash that follows it."""
    path: str = scope["path"]
    root = scope.get("root_path", "").rstrip("/")
    if f"{path}/".startswith(f"{root}/"):
        path = path.removeprefix(root)
    # A client that adds "/{chat}/stream" to an address that ends in a slash sends two. A slash in an id comes encoded.
    doubled = path.startswith("//") and b"//" in (scope.get("raw_path") or b"")
    return path.removeprefix("//" if doubled else "/")


async def read_json_body(scope: Scope, receive: Receive, limit: int) -> bytes:
    # This is also the guard against forged requests: no other site can post this type unless CORS lets it.
    if header(scope, b"content-type").partition(";")[0].strip().lower() != "application/json":
        raise Refusal(415, "the body must be JSON, with the header Content-Type: application/json")
    too_large = Refusal(413, f"the body is larger than the limit of {limit:,} bytes")
    length = header(scope, b"content-length")
    if length.isdecimal() and float(length) > limit:
        raise too_large
    chunks, size = [], 0
    while True:
        with anyio.move_on_after(_BODY_SILENCE) as silence:
            message = await receive()
        if silence.cancelled_caught:
            raise Refusal(408, "the body stopped coming")
        if message["type"] == "http.disconnect":
            raise ClientLeft
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if size > limit:
            raise too_large
        if not message.get("more_body"):
            return b"".join(chunks)


async def respond(send: Send, status: int, body: bytes = b"", headers: Mapping[str, str] | None = None) -> None:
    all_headers = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
    if body:
        all_headers |= {"content-type": "application/json", "content-length": str(len(body))}
    all_headers |= headers or {}
    await send({"type": "http.response.start", "status": status, "headers": raw_headers(all_headers)})
    await send(body_message(body, more=False))


async def refuse(send: Send, refusal: Refusal) -> None:
    await respond(send, refusal.status, encode_json({"error": str(refusal)}), refusal.headers)
