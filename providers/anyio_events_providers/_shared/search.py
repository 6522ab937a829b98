"""What a request says about the vendor's web search."""

from anyio_events import ReplyError, WebSearch
from anyio_events.provider import Request


def chooses_search(request: Request) -> bool:
    """Whether ``tool_choice`` names the search, which isn't a function."""
    return request.tool_choice == WebSearch.name and request.web_search is not None


def refuse_options(request: Request, search: WebSearch, *lacking: str) -> None:
    """Fail if the search has one of these limits, since searching without it would do what the caller ruled out."""
    for name in lacking:
        if getattr(search, name):
            raise ReplyError(f"the web search of {request.model.provider} has no {name}", "invalid_request")
