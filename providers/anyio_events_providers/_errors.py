"""The errors that only one vendor has. They are read through ``Vendor.classify``."""

import re
from collections.abc import Callable

from anyio_events import FailureKind, ReplyError

_ZAI_CODES: dict[bytes, FailureKind] = {
    b"1113": "quota",
    b"1261": "context_overflow",
    b"1301": "content_filter",
    b"1308": "quota",
    b"1310": "quota",
}


def classify_cerebras(error: ReplyError, body: bytes | None) -> FailureKind | None:
    """It refuses a prompt that is too long with a 400 that has no body."""
    return "context_overflow" if error.failure and error.failure.status == 400 and body == b"" else None


def by_status(status: int, kind: FailureKind) -> Callable[[ReplyError, bytes | None], FailureKind | None]:
    """For a vendor that gives an HTTP status a meaning of its own."""
    return lambda error, body: kind if error.failure and error.failure.status == status else None


def classify_zai(error: ReplyError, body: bytes | None) -> FailureKind | None:
    """Its messages may be in Chinese, and its 429 may be final, so only its numbers tell."""
    code = re.search(rb'"code"\s*:\s*"?(\d+)', body or b"")
    return _ZAI_CODES.get(code[1]) if code else None
