"""A reply over HTTP: building and signing the request, and telling a stream from a refusal."""

import logging
import re
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from typing import NamedTuple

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
    request_id,
    safe_url,
)
from ._advice import about_the_key, about_the_path, check_address
from ._body import ABSENT, Body, field_at, merged
from ._credentials import environment_headers, from_environment, read_key
from ._providers import Outgoing, current_address
from ._question import Question
from ._reading import BodyReader, read_some
from ._refusals import Refusals
from ._settings import ResponseInfo
from ._watchdog import Watchdog

_DRAIN_SECONDS = 0.05
_HEADERS = {"content-type": "application/json", "user-agent": f"anyio-events/{__version__}"}
_KEY_HEADERS = frozenset({"authorization", "api-key", "x-api-key", "x-goog-api-key"})

_logger = logging.getLogger("anyio_events")


class Transport(NamedTuple):
    """How a reply's requests are sent, whether their connections are worth keeping, and what servers have refused."""

    http: Http
    keep_alive: bool
    refusals: Refusals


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
        self._body: Body | None = None
        self._account: Hashable = None  # whom the latest request was sent to, and as whom
        self._error_body: bytes | None = None  # what the latest error came in, unless that was lost

    async def attempt(self, writer: MessageWriter, watchdog: Watchdog) -> None:
        """Write the reply to its end, or raise ``ReplyError``. The watchdog runs only while we wait for the server."""
        body = self._body = self._body or await self._build()
        refused: list[Hashable] = []
        while True:
            outgoing = await self._sign(body)
            await wait_while_caller_is_cancelled()
            self._error_body = None
            watchdog.resume()
            try:
                return await self._send(outgoing, writer, watchdog)
            except HttpError as broken:
                raise ReplyError(str(broken), Failure(broken.kind, None, broken.retryable)) from None
            except ReplyError as raised:
                error = self._in_vendors_terms(raised)
                field = None if writer.has_content else self._refused_field(error, body)
                if field is None:
                    raise error from None
            finally:
                if writer.has_content:  # So it was these fields that stood in the way.
                    for refusal in refused:
                        self._transport.refusals.add(refusal)
            watchdog.pause()
            model = self._question.request.model
            _logger.info("%s/%s refused %s; asking again without it", model.provider, model.id, field)
            refused.append(self._refusal_of(field, body))
            body.leave_out(field)

    async def _build(self) -> Body:
        request, settings = self._question.request, self._question.settings
        if not self._wire.web_search and request.web_search is not None:
            text = f"{self._wire.api} has no web search; remove WebSearch() from the tools"
            raise ReplyError(text, "invalid_request")
        built = self._wire.build(request)
        json, optional = built.body, built.optional
        if extra := settings.get("extra_body"):
            json = merged(json, extra)
            optional = {path: words for path, words in optional.items() if field_at(extra, path) is ABSENT}
        if on_payload := settings.get("on_payload"):
            # A copy, since the body shares tool schemas and arguments with the caller's context.
            json = msgspec.json.decode(encode_json(json))
            replacement = await call_hook(on_payload, json)
            json = replacement if isinstance(replacement, dict) else json
        return Body(built.path, built.headers, json, optional)

    async def _sign(self, body: Body) -> Outgoing:
        vendor, given = self._vendor, self._question.api_key
        key = None if given is None else await read_key(given) or None

        # The environment is read in one step, with no await, so that a gateway's key can't go to the vendor.
        base_url = self._address()
        chosen = {**environment_headers(vendor), **self._question.headers}
        key_header = vendor.key_header or self._wire.key_header
        if given is None and not _has_a_key(self._question.headers, key_header):
            key = from_environment(vendor.key_variables)
            if key is None and (token := from_environment(vendor.token_variables)):
                chosen["authorization"] = chosen.get("authorization") or f"Bearer {token}"
        headers = {name: value for name, value in {**_HEADERS, **body.headers, **chosen}.items() if value is not None}
        if key is None and vendor.key_required and key_header not in headers and _KEY_HEADERS.isdisjoint(headers):
            variables = " or ".join([*vendor.key_variables, *vendor.token_variables])
            raise ReplyError(f"no key for {vendor.name}: set {variables}, or pass api_key=", "auth")
        self._secrets.add(key=key, url=base_url, headers=headers)
        check_address(base_url or "")

        self._account = (base_url, key, *chosen.items())
        if self._transport.refusals:
            for field in body.optional_fields():
                if self._refusal_of(field, body) in self._transport.refusals:
                    body.leave_out(field)

        outgoing = Outgoing(base_url, body.path, headers, body.parts, key)
        if vendor.authorize is not None:
            outgoing = await vendor.authorize(outgoing)
            self._secrets.add(key=outgoing.key, url=outgoing.base_url, headers=outgoing.headers)
            check_address(outgoing.base_url or "")
        if outgoing.key is None:
            return outgoing
        value = f"Bearer {outgoing.key}" if key_header == "authorization" else outgoing.key
        return Outgoing(outgoing.base_url, outgoing.path, {key_header: value, **outgoing.headers}, outgoing.parts, key)

    def _address(self) -> str | None:
        """The base URL that holds now. It follows the environment, as the environment's key does."""
        question, model = self._question, self._question.request.model
        base_url = current_address(model, self._vendor)
        if base_url != model.base_url and (question.api_key is not None or question.headers):
            variables = " or ".join(self._vendor.base_url_variables)
            text = f"{variables} changed after the request was made, and its key and headers were for the old address"
            raise ReplyError(text, "invalid_request")
        return base_url

    async def _send(self, outgoing: Outgoing, writer: MessageWriter, watchdog: Watchdog) -> None:
        reply = await self._transport.http.post(
            outgoing.url, outgoing.headers, outgoing.parts, watchdog.feed_for_upload
        )
        try:
            watchdog.feed()
            writer.set_request_id(request_id(reply.headers))
            if on_response := self._question.settings.get("on_response"):
                with watchdog:
                    await call_hook(on_response, ResponseInfo(reply.status, reply.headers))
            if not 200 <= reply.status < 300:
                raise await self._error_of(outgoing, reply, watchdog)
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

    async def _error_of(self, outgoing: Outgoing, reply: Reply, watchdog: Watchdog) -> ReplyError:
        if 300 <= reply.status < 400:
            target = safe_url(reply.headers.get("location", "nowhere"))
            text = f"HTTP {reply.status}: redirected to {target}; keys never follow redirects, so change base_url"
            return ReplyError(text, Failure("invalid_request", reply.status))
        body = await read_some(reply, watchdog)
        self._error_body = body if body or reply.finished else None
        error = ReplyError.from_payload(body, status=reply.status, headers=reply.headers)
        text = str(error)
        if proxy := reply.forwarded_by:
            self._secrets.add(url=proxy.url)
            text = f"through {proxy}: {text}"
        text = self._secrets.remove(text)
        if reply.status not in (404, 405):
            hint = about_the_key(reply.status, outgoing)
        else:
            is_usual_address = self._question.request.model.base_url in (None, self._vendor.base_url)
            hint = "" if is_usual_address else about_the_path(outgoing, self._wire.api)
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

    def _refused_field(self, error: ReplyError, body: Body) -> str | None:
        """The optional field that ``error`` is about, if there is one."""
        if error.failure is None or error.failure.kind != "invalid_request":
            return None
        said = (self._error_body or b"").decode(errors="replace")
        return next((path for path in body.optional_fields() if re.search(body.optional[path], said, re.I)), None)

    def _refusal_of(self, field: str, body: Body) -> Hashable:
        """Names a refusal. It holds only for one account, model and value. Being a hash, it keeps no key."""
        return hash((self._account, self._question.request.model.id, field, encode_json(field_at(body.json, field))))


def _has_a_key(headers: Mapping[str, str | None], key_header: str) -> bool:
    return any(value and (name == key_header or name in _KEY_HEADERS) for name, value in headers.items())


async def _drain(reply: Reply, writer: MessageWriter) -> None:
    """After a reply's end marker, read on to the end of the body, so that the connection can be used again."""
    if writer.terminal and writer.terminal.reason != "aborted":
        # Shielded, because the reader has its terminal event and is about to leave the block.
        with anyio.move_on_after(_DRAIN_SECONDS, shield=True), suppress(HttpError):
            while await reply.read():
                pass
