"""Why a reply failed, in the same terms for every vendor.

Gateways pass on their vendors' errors, so words are matched here whoever sent them. A number that has a meaning at one
vendor only is that vendor's to explain, in ``Vendor.classify``.
"""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import attrs
import msgspec

from ._json import encode_json, payload_parser, valid_text

FailureKind = Literal[
    "auth",
    "rate_limit",
    "quota",
    "overloaded",
    "context_overflow",
    "invalid_request",
    "content_filter",
    "server",
    "network",
    "timeout",
    "truncated",
    "protocol",
    "invalid_output",
    "internal",
]

_TRANSIENT = frozenset({"rate_limit", "overloaded", "server", "network", "timeout", "truncated"})
_MAX_MESSAGE = 2000


@attrs.frozen
class Failure:
    """What went wrong with a reply.

    Attributes:
        kind: The cause, in the same terms for every vendor.
        status: The HTTP status, if the server answered with an error.
        retryable: Whether the same request may succeed later.
        retry_after: The seconds that the server asked us to wait.
        request_id: The vendor's id of the request, for its support.
    """

    kind: FailureKind
    status: int | None = None
    retryable: bool = attrs.field(default=attrs.Factory(lambda self: self.kind in _TRANSIENT, takes_self=True))
    retry_after: float | None = None
    request_id: str | None = None


class ReplyError(Exception):
    """A reply failed. Raised by ``AssistantMessage.raise_for_error()``, and by providers to end a stream.

    Attributes:
        failure: The cause. None only for a reply that was aborted.
    """

    failure: Failure | None

    def __init__(self, message: str, failure: Failure | FailureKind | None = None) -> None:
        super().__init__(message)
        self.failure = Failure(failure) if isinstance(failure, str) else failure

    @classmethod
    def from_exception(cls, error: Exception) -> ReplyError:
        """``error`` itself if it is a :class:`ReplyError`. Anything else is a bug, and an ``internal`` failure."""
        return error if isinstance(error, ReplyError) else cls(f"{type(error).__name__}: {error}", "internal")

    @classmethod
    def from_payload(
        cls, payload: object, *, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> ReplyError:
        """Classify a vendor's error: the body of an HTTP reply, or an event in a stream; raw bytes or parsed JSON."""
        headers = headers or {}
        if isinstance(payload, bytes):
            try:
                payload = _parse(payload)
            except ValueError:
                payload = payload.decode(errors="replace") if isinstance(payload, bytes) else payload
        found = _Findings()
        found.codes.append(headers.get("x-amzn-errortype", "").partition(":")[0])
        found.search(payload)
        message = ": ".join(dict.fromkeys(found.messages)) or (encode_json(payload).decode() if payload else "")
        message = valid_text(message.strip()[: 2 * _MAX_MESSAGE])

        kind = _classify(status or found.status, " ".join(found.codes), message)
        retryable = kind in _TRANSIENT or (status == 409 and kind == "invalid_request")
        advice = None if _exceeds_allowance(message) else headers.get("x-should-retry")
        failure = Failure(
            kind,
            status,
            {"true": True, "false": False}.get(advice or "", retryable),
            _retry_after(headers, found.retry_delay),
            request_id(headers) or found.request_id,
        )
        if status is not None:
            message = f"HTTP {status}: {message}" if message else f"HTTP {status}"
        return cls(message or "the server reported an error without a message", failure)


_parse = payload_parser(object)


def request_id(headers: Mapping[str, str]) -> str | None:
    names = ("request-id", "x-request-id", "x-amzn-requestid", "apim-request-id")
    return next((headers[name] for name in names if name in headers), None)


def shorten(message: str) -> str:
    return message if len(message) <= _MAX_MESSAGE else message[:_MAX_MESSAGE] + "…"


class _Findings(msgspec.Struct):
    """The telling fields of an error, wherever this vendor nests them."""

    messages: list[str] = msgspec.field(default_factory=list)
    codes: list[str] = msgspec.field(default_factory=list)
    status: int | None = None
    retry_delay: str | None = None
    request_id: str | None = None

    def search(self, value: Any, depth: int = 0) -> None:
        if isinstance(value, str) and value:
            self.messages.append(value)
        elif isinstance(value, list) and depth < 5:
            for item in value[:10]:
                self.search(item, depth + 1)
        elif isinstance(value, dict) and depth < 5:
            for name in ("type", "code", "status", "status_code", "reason", "quotaId"):
                code = str(value.get(name, ""))[:100]
                if re.fullmatch(r"[45][0-9][0-9]", code):
                    self.status = self.status or int(code)
                self.codes.append(code)
            if isinstance(place := value.get("loc"), list):  # FastAPI names the refused field only here
                self.messages.append(".".join([str(step) for step in place[:10] if isinstance(step, str | int)]))
            if isinstance(delay := value.get("retryDelay"), str):
                self.retry_delay = delay.removesuffix("s")
            if isinstance(found := value.get("request_id"), str):
                self.request_id = valid_text(found)
            for name in ("message", "Message", "msg", "error", "detail", "details", "violations", "metadata", "raw"):
                self.search(value.get(name), depth + 1)


def _any_of(*patterns: str) -> str:
    return "(?i)" + "|".join(patterns)


# Patterns are compiled when the first error comes, not at import. Google's per-minute limit has the same words as
# OpenAI's empty account ("exceeded your current quota"), so quota is told by codes and by talk of money.
_QUOTA_CODES = _any_of("(insufficient|current)_quota", "billing", "PerDay", "usage_(limit|not_included)")
_QUOTA_WORDS = _any_of(
    "credit balance",
    "insufficient (balance|credits|funds)",
    "(spend|spending|api usage) (limit|cap)",
    "(out of|used all available|n.t have any) credits",
    "credits are depleted",
    "key limit exceeded",
)
_RATE = _any_of("rate.?limit", "throttl", "too.?many.?requests", "resource.?exhausted", "tokens per (min|day)")
_OVERFLOW_CODES = _any_of("context.?(length|size|window|exceeded)", "(too_many|max)_prompt_tokens", "request_too_large")
_OVERFLOW_WORDS = _any_of(
    "(prompt|input|messages|conversation)( is| are)? too (long|large)",
    "(exceed|greater than|longer than|larger than).{0,60}"
    # Servers written in Go report a timeout as "context canceled" or "context deadline exceeded".
    "(context(?! (cancel|deadline))|token limit|model.s maximum|max(imum)?.?(model|seq).?len)",
    "(context|prompt|input) (length|window|size|tokens?)( limit)? (has been |was |is )?exceed",
    "(maximum|configured) (context|prompt) (length|size)",
    "context length (is|of) only",
    "(input|prompt) (token count|length).{0,60}(exceeds|only supports|should be)",
    "prompt exceeds max|token limit exceeded|more than max tokens allowed",
    "`inputs` (tokens.{0,30}must be|must have less than)",
    "reduce the length of the messages",
    "too (many (input tokens|tokens(?!, please wait)|total text bytes)|large for model)",
)
_AUTH = _any_of(
    "authenticat",
    "unauthorized",
    "permission.?(error|denied)",
    "access.?denied",
    "(invalid|incorrect|missing|wrong).(x-)?api.?key",
    "api.?key.(not valid|not found|invalid|expired)",
)
_FILTER = _any_of(
    "content.?(filter|policy|management)",
    "ResponsibleAIPolicy",
    "(bio|cyber)_policy|policy_violation",
    "moderation",
)
_OVERLOADED = _any_of("overloaded", "unavailable", "not.?ready", "at capacity", "over capacity")
_TIMEOUT = _any_of("timeout", "timed out", "deadline.?exceeded")
_INVALID = _any_of(
    "invalid", "validation", "not.?found", "bad.?request", "tool_use_failed", "precondition", "image", "mismatch"
)
# A tool may be called "authenticate" or "get_rate_limit", which says nothing of the failure.
_CALLERS_NAME = r"""(?i)\b(tool|function|parameter|property)(?: named)?:? \\?['"`][\w.-]{1,200}"""


def _exceeds_allowance(message: str) -> bool:
    """Whether this one request is larger than all the tokens that are allowed in a minute, an hour or a day."""
    if not re.search(r"(?i)tokens\w{0,20} per (min|hour|day)|\b[IO]?TP[MHD]\b", message):
        return False
    figures = re.search(r"(?i)limit:? (\d[\d,]{0,20}).{0,60}?requested:? ~?(\d[\d,]{0,20})", message)
    if figures is not None and int(figures[2].replace(",", "")) > int(figures[1].replace(",", "")):
        return True
    return re.search("(?i)request (is )?too large", message) is not None


def _classify(status: int | None, codes: str, message: str) -> FailureKind:
    message = re.sub(_CALLERS_NAME, r"\1", message)
    both = f"{codes} {message}"
    if status == 401:
        return "auth"
    if status == 402 or re.search(_QUOTA_CODES, codes) or re.search(_QUOTA_WORDS, message):
        return "quota"
    if _exceeds_allowance(message):
        # Waiting can't help. A shorter prompt can, unless it is the output that is asked for that is too large.
        return "invalid_request" if re.search("(?i)output tokens per|OTP[MHD]", message) else "context_overflow"
    # Before overflow, because throttling also speaks of too many tokens.
    if status == 429 or re.search(_RATE, both if status in (None, 413) else codes):
        return "rate_limit"
    if status == 413 or re.search(_OVERFLOW_CODES, codes) or re.search(_OVERFLOW_WORDS, message):
        return "context_overflow"
    if status is not None and status >= 500:
        return "overloaded" if status in (503, 529) or re.search(_OVERLOADED, codes) else "server"
    if re.search(_FILTER, codes) or re.search(_FILTER if status == 403 else "blocked by content filter", message):
        return "content_filter"
    if status == 403 or re.search(_AUTH, both):
        return "auth"
    if status is not None:
        return "timeout" if status == 408 else "invalid_request"
    if re.search(_INVALID, codes):
        return "invalid_request"
    if re.search(_OVERLOADED, both):
        return "overloaded"
    return "timeout" if re.search(_TIMEOUT, both) else "server"


def _retry_after(headers: Mapping[str, str], in_body: str | None) -> float | None:
    asked = (
        (headers.get("retry-after-ms"), 0.001),
        (headers.get("x-amz-retry-after"), 0.001),
        (headers.get("retry-after"), 1),
        (in_body, 1),
    )
    for text, unit in asked:
        with suppress(ValueError):
            if text is not None and math.isfinite(seconds := float(text) * unit):
                return max(seconds, 0.0)
    if date := headers.get("retry-after"):
        # The import is slow and seldom needed. It fails if no file can be opened, and the usual wait must do then.
        with suppress(ValueError, OverflowError, OSError, ImportError):
            from email.utils import parsedate_to_datetime

            return max(parsedate_to_datetime(date).timestamp() - time.time(), 0.0)
    return None
