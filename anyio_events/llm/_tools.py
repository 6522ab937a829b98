"""What a model may use: the caller's tools, and the vendor's search."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Literal

import attrs

#: The names that every API takes for a tool.
TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


@attrs.frozen
class Tool:
    """A tool, as a model sees it.

    Example::

        Tool("weather", "Look up the weather.", {"type": "object", "properties": {"city": {"type": "string"}}})

    Attributes:
        name: What the model calls it.
        description: What it does, and when to use it.
        parameters: The JSON Schema of its arguments.
        native: For a tool that is built into a vendor's API and that you run, its declaration by the API's name:
            ``{"openai-responses": {"type": "apply_patch"}}``. Other APIs get it as an ordinary function.
    """

    name: str
    description: str
    parameters: Mapping[str, Any] = attrs.field(hash=False)
    native: Mapping[str, Mapping[str, Any]] = attrs.field(factory=dict, kw_only=True, hash=False, repr=False)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.parameters, Mapping):
            raise TypeError("parameters must be a JSON Schema, as a dict; @tool makes one from a function")
        if not (isinstance(self.native, Mapping) and all(isinstance(each, Mapping) for each in self.native.values())):
            raise TypeError("native must map the name of an API, such as 'openai-responses', to a declaration")


@attrs.frozen(kw_only=True)
class UserLocation:
    """Roughly where the user is, for local results of a search.

    Attributes:
        city: Such as ``Lyon``.
        region: A state or a province.
        country: Two letters, such as ``FR``.
        timezone: Such as ``Europe/Paris``.
    """

    city: str | None = None
    region: str | None = None
    country: str | None = None
    timezone: str | None = None


def _domains(domains: str | Iterable[str] | None) -> tuple[str, ...]:
    result = (domains,) if isinstance(domains, str) else tuple(domains or ())
    if not all(isinstance(domain, str) for domain in result):
        raise TypeError("a domain must be a str, such as 'example.com'")
    return result


@attrs.frozen(kw_only=True)
class WebSearch:
    """The vendor's own web search. It goes among the tools, and the vendor runs it.

    Example::

        reply = await complete(model, Context("What is new in Python?", tools=[WebSearch()]))
        sources = {citation.url for citation in reply.citations}

    Attributes:
        max_uses: The most searches in one reply.
        allowed_domains: Search only these sites.
        blocked_domains: Never search these sites. Give this or ``allowed_domains``, not both.
        location: Where the user is.
    """

    name: ClassVar[Literal["web_search"]] = "web_search"
    max_uses: int | None = None
    allowed_domains: tuple[str, ...] = attrs.field(default=(), converter=_domains)
    blocked_domains: tuple[str, ...] = attrs.field(default=(), converter=_domains)
    location: UserLocation | None = None

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.location, UserLocation | None):
            raise TypeError("location must be a UserLocation")
        if self.allowed_domains and self.blocked_domains:
            raise ValueError("give allowed_domains or blocked_domains, not both")
        if self.max_uses is not None and (type(self.max_uses) is not int or self.max_uses < 1):
            raise ValueError("max_uses must be a whole number, 1 or more")
