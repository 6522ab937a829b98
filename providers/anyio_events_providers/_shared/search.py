"""The options of a web search that an API lacks."""

from __future__ import annotations

from anyio_events import ReplyError, WebSearch
from anyio_events.provider import Request


def refuse_options(request: Request, search: WebSearch, *lacking: str) -> None:
    """Fail if the search has one of these limits, since searching without it would do what the caller ruled out."""
    for name in lacking:
        if getattr(search, name):
            raise ReplyError(f"the web search of {request.model.provider} has no {name}", "invalid_request")
