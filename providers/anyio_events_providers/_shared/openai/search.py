"""``WebSearch`` as each vendor's own tool."""

from typing import Any, assert_never

import attrs

from anyio_events import ReplyError
from anyio_events.provider import Request

from ..fields import given
from ..search import refuse_options
from .quirks import SearchForm


def search_tools(request: Request, form: SearchForm | None) -> list[dict[str, Any]]:
    """The tool for the search that the caller asked for, if any."""
    search = request.web_search
    if search is None:
        return []
    allowed, blocked = list(search.allowed_domains), list(search.blocked_domains)
    domains = given(allowed_domains=allowed, excluded_domains=blocked)
    location = search.location and given(type="approximate", **attrs.asdict(search.location))
    match form:
        case "openai":
            refuse_options(request, search, "blocked_domains")
            return [given(type="web_search", filters=domains, user_location=location)]
        case "xai":
            refuse_options(request, search, "max_uses")
            return [given(type="web_search", filters=domains)]
        case "openrouter":
            parameters = given(**domains, max_uses=search.max_uses, user_location=location)
            return [given(type="openrouter:web_search", parameters=parameters)]
        case None:
            model = request.model
            raise ReplyError(
                f"{model.provider}/{model.id} has no web search on {model.api}; WebSearch() works with anthropic, "
                "google and openrouter, and with openai and xai on openai-responses",
                "invalid_request",
            )
        case _:
            assert_never(form)
