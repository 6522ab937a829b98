"""A reply over HTTP: building and signing the request, and telling a stream from a refusal."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import anyio
import attrs
import msgspec

from .._version import __version__
from ..core import call_hook, wait_while_caller_is_cancelled
from ..http import Http, HttpError, Reply
from ..llm import (
    AssistantMessageEventStream,
    Failure,
    MessageWriter,
    ReplyError,
    Secrets,
    encode_json,
    encode_json_parts,
    request_id,
    safe_url,
)
from ._advice import about_the_key, about_the_path, check_address
from ._body import has_field, merged, without_field
from ._credentials import environment_headers, from_environment, read_key
from ._providers import Outgoing, has_own_address
from ._question import Question
from ._reading import BodyReader, read_some
from ._settings import ResponseInfo
from ._watchdog import Watchdog

_DRAIN_SECONDS = 0.05
_HEADERS = {"content-type": "application/json", "user-agent": f"anyio-events/{__version__}"}
_KEY_HEADERS = frozenset({"authorization", "api-key", "x-api-key", "x-goog-api-key"})

_logger = logging.getLogger("anyio_events")


class Transport(NamedTuple):
    """How a reply's requests are sent, and whether their connections are worth keeping."""

    http: Http
    keep_alive: bool


class Exchange:
    """One request. It is built at the first attempt, and signed anew for each.

    Args:
        on_content: Called when the first content has been written.
    """

    def __init__(
        self,
        question: Question,
        transport: Transport,
        events: AssistantMessageEventStream,
        secrets: Secrets,
        on_content: Callable[[], None],
    ) -> None:
        assert question.route is not None
        self._question = question
        self._wire, self._vendor = question.route
        self._transport = transport
        self._events = events
        self._secrets = secrets
        self._on_content = on_content
        self._unsigned: Outgoing | None = None
        self._json: dict[str, Any] = {}
        self._optional: dict[str, str] = {}
        self._error_body: bytes | None = None  # what the latest error came in, unless that was lost

    async def attempt(self, writer: MessageWriter, watchdog: Watchdog) -> None:
        """Write the reply to its end, or raise ``ReplyError``. The watchdog runs only while we wait for the server."""
        self._unsigned = self._unsigned or await self._build()
        while True:
            outgoing = await self._sign(self._unsigned)
            await wait_while_caller_is_cancelled()
            self._error_body = None
            watchdog.resume()
            try:
                return await self._send(outgoing, writer, watchdog)
            except HttpError as broken:
                raise ReplyError(str(broken), Failure(broken.kind, None, broken.retryable)) from None
            except ReplyError as raised:
                error = self._in_vendors_terms(raised)
                field = None if writer.has_content else self._refused_field(error)
                if field is None:
                    raise error from None
            watchdog.pause()
            model = self._question.request.model
            _logger.info("%s/%s refused %s; asking again without it", model.provider, model.id, field)
            self._json = without_field(self._json, field)
            self._unsigned = attrs.evolve(self._unsigned, body=encode_json_parts(self._json))

    async def _build(self) -> Outgoing:
        request, settings = self._question.request, self._question.settings
        if not self._wire.web_search and request.web_search is not None:
            text = f"{self._wire.api} has no web search; remove WebSearch() from the tools"
            raise ReplyError(text, "invalid_request")
        built = self._wire.build(request)
        extra = settings.get("extra_body")
        body = merged(built.body, extra) if extra else built.body
        if on_payload := settings.get("on_payload"):
            # A copy, since the body shares tool schemas and arguments with the caller's context.
            body = msgspec.json.decode(encode_json(body))
            replacement = await call_hook(on_payload, body)
            body = replacement if isinstance(replacement, dict) else body
        self._json = body
        self._optional = {path: words for path, words in built.optional.items() if not has_field(extra, path)}
        headers = {**_HEADERS, **built.headers, **environment_headers(self._vendor), **self._question.headers}
        kept = {name: value for name, value in headers.items() if value is not None}
        return Outgoing(None, built.path, kept, encode_json_parts(body), None)

    async def _sign(self, outgoing: Outgoing) -> Outgoing:
        vendor, given = self._vendor, self._question.api_key
        header = vendor.key_header or self._wire.key_header
        headers = outgoing.headers
        if given is not None:
            key = await read_key(given) or None
        elif any(value and (name == header or name in _KEY_HEADERS) for name, value in self._question.headers.items()):
            key = None
        else:
            key = from_environment(vendor.key_variables)
            if key is None and (token := from_environment(vendor.token_variables)):
                headers = {"authorization": f"Bearer {token}", **headers}
        if key is None and vendor.key_required and header not in headers and _KEY_HEADERS.isdisjoint(headers):
            variables = " or ".join([*vendor.key_variables, *vendor.token_variables])
            raise ReplyError(f"no key for {vendor.name}: set {variables}, or pass api_key=", "auth")

        # The address is read in the same step as the key, so that a gateway's key can't go to the vendor.
        model = self._question.request.model
        base_url = model.base_url if has_own_address(model) else vendor.complete(model).base_url
        outgoing = Outgoing(base_url, outgoing.path, headers, outgoing.parts, key)
        self._secrets.add(key=key, url=base_url, headers=headers)
        check_address(base_url or "")
        if vendor.authorize is not None:
            outgoing = await vendor.authorize(outgoing)
            self._secrets.add(key=outgoing.key, url=outgoing.base_url, headers=outgoing.headers)
            check_address(outgoing.base_url or "")
        if outgoing.key is None:
            return outgoing
        value = f"Bearer {outgoing.key}" if header == "authorization" else outgoing.key
        return Outgoing(outgoing.base_url, outgoing.path, {header: value, **outgoing.headers}, outgoing.parts, key)

    async def _send(self, outgoing: Outgoing, writer: MessageWriter, watchdog: Watchdog) -> None:
        reply = await self._transport.http.post(outgoing.url, outgoing.headers, outgoing.parts, watchdog.feed)
        try:
            watchdog.feed()
            writer.set_request_id(request_id(reply.headers))
            if on_response := self._question.settings.get("on_response"):
                with watchdog:
                    await call_hook(on_response, ResponseInfo(reply.status, reply.headers))
            if not 200 <= reply.status < 300:
                raise await self._refusal(outgoing, reply, watchdog)
            request = self._question.request
            reader = BodyReader(self._wire, request, writer, self._events, watchdog, self._on_content)
            try:
                await reader.read(reply)
            finally:  # The reader may have its terminal event, and leave its block, before this task wakes.
                self._error_body = reader.payload
                if self._transport.keep_alive and not reply.finished:
                    await _drain(reply, writer)
        finally:
            await reply.aclose()

    async def _refusal(self, outgoing: Outgoing, reply: Reply, watchdog: Watchdog) -> ReplyError:
        if 300 <= reply.status < 400:
            target = safe_url(reply.headers.get("location", "nowhere"))
            text = f"HTTP {reply.status}: redirected to {target}; keys never follow redirects, so change base_url"
            return ReplyError(text, Failure("invalid_request", reply.status))
        body = await read_some(reply, watchdog)
        self._error_body = body if body or reply.finished else None
        error = ReplyError.from_payload(body, status=reply.status, headers=reply.headers)
        text = self._secrets.remove(str(error))
        if reply.status not in (404, 405):
            hint = about_the_key(reply.status, outgoing)
        else:
            is_usual_address = self._question.request.model.base_url in (None, self._vendor.base_url)
            hint = "" if is_usual_address else about_the_path(outgoing)
        # A long error page is cut, so that the advice survives the limit on messages.
        return ReplyError(text[:1500] + hint if hint else text, error.failure)

    def _in_vendors_terms(self, error: ReplyError) -> ReplyError:
        vendor, failure = self._vendor, error.failure
        if failure is None:
            return error
        kind = vendor.classify(error, self._error_body) if vendor.classify else None
        if kind in (None, failure.kind):
            return error
        return ReplyError(str(error), attrs.evolve(failure, kind=kind, retryable=Failure(kind).retryable))

    def _refused_field(self, error: ReplyError) -> str | None:
        """The optional field that ``error`` is about, if there is one."""
        if error.failure is None or error.failure.kind != "invalid_request":
            return None
        said = (self._error_body or b"").decode(errors="replace")
        for path, words in self._optional.items():
            if has_field(self._json, path) and re.search(words, said, re.IGNORECASE):
                return path
        return None


async def _drain(reply: Reply, writer: MessageWriter) -> None:
    """After a reply's end marker, read on to the end of the body, so that the connection can be used again."""
    if writer.terminal and writer.terminal.reason != "aborted":
        # Shielded, because the reader has its terminal event and is about to leave the block.
        with anyio.move_on_after(_DRAIN_SECONDS, shield=True), suppress(HttpError):
            while await reply.read():
                pass
