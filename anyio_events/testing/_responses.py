"""What the loopback server hears, and what it answers."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, Literal, get_args

import anyio
import attrs

from ..llm import ReplyError, encode_json
from ._encoders import ENCODERS, encode
from ._encoders.shared import ERRORS, Delta
from ._script import ReplyLike, ScriptedReply, as_reply

Fault = Literal["cut", "close", "reset", "stall"]
type Piece = bytes | anyio.Event


@attrs.frozen
class ServerRequest:
    """A request that the server received.

    Attributes:
        method: Such as ``POST``.
        path: The target, with its query.
        headers: With lower-case names.
        body: The whole body.
    """

    method: str
    path: str
    headers: Mapping[str, str] = attrs.field(repr=False, hash=False)
    body: bytes = attrs.field(repr=False)

    @property
    def json(self) -> Any:
        """The body, parsed."""
        return json.loads(self.body)

    @property
    def api(self) -> str | None:
        """The wire that the path names, if any."""
        path = self.path.partition("?")[0]
        return next((api for api, encoder in ENCODERS.items() if path.endswith(encoder.path_ends)), None)


def _body(body: ReplyLike | bytes | Iterable[Piece]) -> ScriptedReply | tuple[Piece, ...]:
    given: Any = [body] if isinstance(body, bytes) else body
    if isinstance(given, Iterable) and not isinstance(given, str):
        given = tuple(given)
        if all(isinstance(piece, bytes | anyio.Event) for piece in given):
            return tuple(given)
    return as_reply(given)


@attrs.frozen
class ServerResponse:
    """One HTTP response, and how it goes wrong.

    Attributes:
        body: Raw ``bytes``, or a list of pieces: ``bytes`` to send as one chunk, or an ``anyio.Event`` to wait for.
            Or a reply as :class:`ScriptedModel` takes it, whose pieces are its events on the request's wire.
        status: The HTTP status.
        headers: More headers. With a ``content-length``, the body isn't chunked.
        delay: Seconds before each piece.
        fault: What happens in place of the rest. ``cut`` ends the body as if it were whole, ``close`` closes the
            connection, ``reset`` resets it, and ``stall`` waits until the client closes it.
        after: How many pieces come before the fault. By default, all.
        before_headers: The fault comes before the first byte of the response.
    """

    body: ScriptedReply | tuple[Piece, ...] = attrs.field(default=(), converter=_body)
    status: int = 200
    headers: Mapping[str, str] = attrs.field(factory=dict, hash=False)
    delay: float = 0
    fault: Fault | None = None
    after: int | None = attrs.field(default=None, kw_only=True)
    before_headers: bool = attrs.field(default=False, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if self.fault not in (None, *get_args(Fault)):
            raise ValueError(f"fault must be one of {', '.join(get_args(Fault))}, not {self.fault!r}")
        if self.fault is None and (self.after is not None or self.before_headers):
            raise ValueError("after= and before_headers= say when a fault comes; give fault= too")

    @classmethod
    def error(
        cls, status: int, message: str = "a scripted error", *, retry_after: float | None = None
    ) -> ServerResponse:
        """An error status with a JSON body. With ``retry_after=0``, a client retries without waiting."""
        headers = {"content-type": "application/json"}
        if retry_after is not None:
            headers["retry-after"] = f"{retry_after:g}"
        return cls(encode_json({"error": {"code": status, "message": message}, "message": message}), status, headers)


@attrs.frozen
class Plan:
    """A response as steps: bytes to send, events to wait for, and seconds to sleep."""

    status: int
    headers: dict[str, str]
    steps: list[Piece | float]
    fault: Fault | None
    before_headers: bool


def plan_response(response: ServerResponse, request: ServerRequest) -> Plan:
    headers, fault, delta_delay = {"content-type": "text/event-stream"}, response.fault, 0.0
    if isinstance(reply := response.body, ScriptedReply):
        if request.api is None:
            return plan_response(ServerResponse.error(404, f"no wire has the path {request.path}"), request)
        if reply.failure and not reply.content and (refusal := _refusal(reply.failure)):
            return plan_response(refusal, request)
        encoder = ENCODERS[request.api]
        pieces: list[Piece] = list(encode(encoder, reply))
        headers["content-type"], delta_delay = encoder.content_type, reply.delay
        breaks = reply.failure and reply.failure.failure and reply.failure.failure.kind == "network"
        fault = fault or ("stall" if reply.hang else "reset" if breaks else None)
    else:
        pieces = list(reply)

    steps: list[Piece | float] = []
    for piece in pieces[: response.after]:
        delay = response.delay + (delta_delay if isinstance(piece, Delta) else 0)
        steps += [delay, piece] if delay else [piece]
    headers |= {name.lower(): value for name, value in response.headers.items()}
    return Plan(response.status, headers, steps, fault, response.before_headers)


def _refusal(error: ReplyError) -> ServerResponse | None:
    """A failure that has a status is sent as that status, not inside the stream."""
    failure = error.failure
    if failure is None or failure.status is None:
        return None
    words = ERRORS[failure.kind].words if failure.kind in ERRORS else ""
    return ServerResponse.error(failure.status, f"{words}{error}", retry_after=failure.retry_after)
