"""One reply over HTTP: the request, its retries, and the loop that reads and decodes."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import anyio
import attrs
import msgspec
from anyio.lowlevel import current_token

from .._version import __version__
from ..http import Http, HttpError, Reply
from ..llm import AssistantMessageEventStream, Failure, MessageWriter, ReplyError, Request, encode_json, request_id
from ._credentials import authorize, without_secrets
from ._hooks import call_hook
from ._providers import Outgoing, Vendor, Wire
from ._settings import ResponseInfo, Settings

MAX_REPLY_BYTES = 256 * 1024 * 1024

_DEFAULT_IDLE_TIMEOUT = 600.0
_DEFAULT_RETRIES = 2
_LONGEST_WAIT = 60.0
_DRAIN_SECONDS = 0.05
_MAX_ERROR_BYTES = 64 * 1024
_HEADERS = {"content-type": "application/json", "user-agent": f"anyio-events/{__version__}"}


class _Watchdog:
    """The idle timeout. Moving a deadline costs more than a read, so it moves in steps, and fires a little late."""

    def __init__(self, seconds: float | None) -> None:
        self.seconds = math.inf if seconds is None else seconds
        self.scope = anyio.CancelScope()
        self._step = min(self.seconds / 16, 1.0)
        token = current_token()
        # asyncio's loop has the clock itself; finding the loop again would cost a system call at every read.
        self._now: Callable[[], float] = getattr(token.native_token, "time", token.backend_class.current_time)
        self._good_until = -math.inf

    def feed(self) -> None:
        now = self._now()
        if now > self._good_until:
            self._good_until = now + self._step
            self.scope.deadline = self._good_until + self.seconds

    def pause(self) -> None:
        self._good_until = -math.inf
        self.scope.deadline = math.inf


@attrs.define(repr=False)
class Exchange:
    http: Http
    wire: Wire
    vendor: Vendor
    request: Request
    settings: Settings
    events: AssistantMessageEventStream
    writer: MessageWriter
    keep_alive: bool

    async def run(self) -> None:
        """Write the reply to its end, or raise ``ReplyError``."""
        unsigned = await self._prepare()
        retries = self.settings.get("max_retries")
        retries = _DEFAULT_RETRIES if retries is None else retries
        for attempt in range(retries + 1):
            outgoing = await authorize(unsigned, self.settings.get("api_key"), self.wire, self.vendor)
            try:
                await self._attempt(outgoing)
                return
            except Exception as raised:
                error = ReplyError.from_exception(raised)
            failure = error.failure or Failure("internal")
            wait = failure.retry_after
            if attempt == retries or self.writer.has_content or not failure.retryable or (wait or 0) > _LONGEST_WAIT:
                raise ReplyError(without_secrets(str(error), outgoing.headers, outgoing.url), failure)
            self.writer.forget_attempt()
            await anyio.sleep(0.5 * 2 ** min(attempt, 4) * random.uniform(0.75, 1) if wait is None else wait)

    async def _prepare(self) -> Outgoing:
        built = self.wire.build(self.request)
        body = _merged(built.body, self.settings.get("extra_body") or {})
        if on_payload := self.settings.get("on_payload"):
            # A copy, since the body shares tool schemas and arguments with the caller's context.
            body = msgspec.json.decode(encode_json(body))
            replacement = await call_hook(on_payload, body)
            body = replacement if isinstance(replacement, dict) else body
        given = {name.lower(): value for name, value in (self.settings.get("headers") or {}).items()}
        headers = {name: value for name, value in {**_HEADERS, **built.headers, **given}.items() if value is not None}
        return Outgoing(self.request.model.base_url, built.path, headers, encode_json(body), None)

    async def _attempt(self, outgoing: Outgoing) -> None:
        watchdog = _Watchdog(self.settings.get("idle_timeout", _DEFAULT_IDLE_TIMEOUT))
        reply = None
        try:
            with watchdog.scope:
                watchdog.feed()
                reply = await self.http.post(outgoing.url, outgoing.headers, outgoing.body)
                if on_response := self.settings.get("on_response"):
                    watchdog.pause()
                    await call_hook(on_response, ResponseInfo(reply.status, reply.headers))
                watchdog.feed()
                if not 200 <= reply.status < 300:
                    raise await _refusal(reply, watchdog, self.vendor)
                try:
                    return await self._read(reply, watchdog)
                finally:  # The reader may have its terminal event, and leave its block, before this task wakes.
                    await self._drain(reply)
            raise ReplyError(f"the server sent nothing for {watchdog.seconds:g} seconds", "timeout")
        except HttpError as error:
            raise _with_request_id(ReplyError(str(error), Failure(error.kind, None, error.retryable)), reply) from None
        except ReplyError as error:
            raise _with_request_id(error, reply) from None
        finally:
            if reply is not None:
                await reply.aclose()

    async def _read(self, reply: Reply, watchdog: _Watchdog) -> None:
        writer, events = self.writer, self.events
        frame = self.wire.framer().feed
        decode = self.wire.decoder(writer, self.request).feed
        size = 0
        ended = False
        payload: bytes | None = None
        opening = b""  # all that came before the first event, to show if there is none

        def take(data: bytes) -> bool:
            nonlocal size, ended, payload, opening
            size += len(data)
            ended = not data
            if size > MAX_REPLY_BYTES:
                raise ReplyError(f"the reply is larger than the limit of {MAX_REPLY_BYTES >> 20} MiB", "protocol")
            if payload is None:
                opening += data[: _MAX_ERROR_BYTES - len(opening)]
            try:
                for name, payload in frame(data):
                    if name == b"error":
                        raise ReplyError.from_payload(payload)
                    decode(name, payload)
                    if writer.terminal:
                        return False
            except ValueError as error:
                shown = (payload or opening)[:4096].decode(errors="replace")
                raise ReplyError(f"the server sent a bad payload ({error}): {shown}", "protocol") from None
            watchdog.feed()
            return not (ended or events.full)

        while True:
            try:
                await reply.read_into(take)
            except ReplyError as error:
                if payload is not None or not _is_not_a_stream(opening, reply):
                    raise error from None
                raise _not_a_stream(opening + await _read_some(reply, watchdog), reply) from None
            if writer.terminal:
                return
            if ended:
                break
            watchdog.pause()
            await events.wait_for_reader()
            watchdog.feed()

        if payload is None and _is_not_a_stream(opening, reply):
            raise _not_a_stream(opening, reply)
        if not writer.has_stop_reason:
            raise ReplyError("the stream ended before the reply had finished", "truncated")
        writer.finish()

    async def _drain(self, reply: Reply) -> None:
        """Read on to the end of the body, so that the connection can be used again."""
        terminal = self.writer.terminal
        if self.keep_alive and not reply.finished and terminal and terminal.reason != "aborted":
            # Shielded, because the reader has its terminal event and is about to leave the block.
            with anyio.move_on_after(_DRAIN_SECONDS, shield=True), suppress(HttpError):
                while await reply.read():
                    pass


def _merged(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(ours)
    for name, value in theirs.items():
        both_objects = isinstance(value, Mapping) and isinstance(ours.get(name), Mapping)
        merged[name] = _merged(ours[name], value) if both_objects else value
    return merged


async def _read_some(reply: Reply, watchdog: _Watchdog) -> bytes:
    """As much of an error's body as comes promptly. Its status matters more than a cut or a stall in it."""
    body = b""
    watchdog.pause()
    with anyio.move_on_after(min(watchdog.seconds, 10)), suppress(HttpError):
        while len(body) < _MAX_ERROR_BYTES and (data := await reply.read()):
            body += data
    return body[:_MAX_ERROR_BYTES]


async def _refusal(reply: Reply, watchdog: _Watchdog, vendor: Vendor) -> ReplyError:
    if 300 <= reply.status < 400:
        target = reply.headers.get("location", "nowhere").partition("?")[0]
        text = f"HTTP {reply.status}: redirected to {target}; keys never follow redirects, so change base_url"
        return ReplyError(text, Failure("invalid_request", reply.status))
    body = await _read_some(reply, watchdog)
    if vendor.silent_overflow and reply.status == 400 and reply.finished and not body:
        text = f"HTTP 400 with no body, which is how {vendor.name} refuses a prompt that is too long"
        return ReplyError(text, Failure("context_overflow", reply.status))
    return ReplyError.from_payload(body, status=reply.status, headers=reply.headers)


def _is_not_a_stream(opening: bytes, reply: Reply) -> bool:
    start = opening.lstrip()
    declared = "stream" in reply.headers.get("content-type", "stream")
    return start.startswith((b"<", b"{", b"[")) or bool(start and not declared)


def _not_a_stream(body: bytes, reply: Reply) -> ReplyError:
    if body.lstrip().startswith((b"{", b"[")) and b'"error"' in body[:200]:
        return ReplyError.from_payload(body)
    shown = body[:4096].decode(errors="replace").strip()
    kind = reply.headers.get("content-type", "no content type")
    return ReplyError(f"the server's reply ({kind}) is not a stream: {shown}", "protocol")


def _with_request_id(error: ReplyError, reply: Reply | None) -> ReplyError:
    if reply is not None and error.failure is not None and error.failure.request_id is None:
        error.failure = attrs.evolve(error.failure, request_id=request_id(reply.headers))
    return error
