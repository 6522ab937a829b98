"""What we know of a model."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, get_args

import attrs

from ._secrets import safe_url
from ._usage import Prices

ReasoningLevel = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]
REASONING_LEVELS: tuple[ReasoningLevel, ...] = get_args(ReasoningLevel)


def _without_credentials(url: str | None) -> str:
    return repr(url and safe_url(url))


def _url_text(url: object) -> str | None:
    """The vendors' SDKs take, and give, an ``httpx.URL``."""
    return url if url is None or isinstance(url, str) else str(url)


def _patterns(patterns: Iterable[str] | None) -> tuple[str, ...] | None:
    return None if patterns is None else (patterns,) if isinstance(patterns, str) else tuple(patterns)


@attrs.frozen
class Model:
    """A model, and where to reach it. Fields left as None are filled in from its vendor's catalogue.

    Example::

        Model("qwen3", "openai-completions", "my-server", base_url="http://localhost:8000/v1")

    Attributes:
        id: The vendor's id of the model.
        api: The wire to speak, such as ``anthropic-messages``.
        provider: The vendor. One that we don't know gets the API's plain behaviour, and no key from the environment.
        base_url: What the vendor's own SDK takes: with ``/v1`` for OpenAI, without it for Anthropic.
        context_window: How many tokens it can take in all.
        max_tokens: How many tokens it can write.
        images: Whether it takes images. If False, they are replaced with a note.
        prices: What it charges.
        reasoning_levels: The levels that it accepts. Empty if it doesn't reason.
        quirks: How it differs from its API's plain behaviour. These override its vendor's.
        files: The types of file that it takes besides images and text, such as ``application/pdf`` or ``audio/*``.
            None leaves it to the API.
        max_file_bytes: How many bytes of files and images it takes in one request, all together.
    """

    id: str
    api: str
    provider: str
    base_url: str | None = attrs.field(default=None, converter=_url_text, repr=_without_credentials)
    context_window: int | None = None
    max_tokens: int | None = None
    images: bool | None = None
    prices: Prices | None = attrs.field(default=None, repr=False)
    reasoning_levels: tuple[ReasoningLevel, ...] | None = attrs.field(default=None, repr=False)
    quirks: Mapping[str, Any] = attrs.field(factory=dict, repr=False, hash=False)
    files: tuple[str, ...] | None = attrs.field(default=None, converter=_patterns, repr=False, kw_only=True)
    max_file_bytes: int | None = attrs.field(default=None, repr=False, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if self.base_url is not None and not self.base_url.lower().startswith(("http://", "https://")):
            raise ValueError("base_url must start with http:// or https://")

    def nearest_reasoning(self, level: ReasoningLevel) -> ReasoningLevel | None:
        """The accepted level nearest to ``level`` (the higher of two), or None if the model doesn't reason.

        Asking for some reasoning never gives ``off``.
        """
        if self.reasoning_levels is None:
            return level
        rank = REASONING_LEVELS.index
        accepted = [each for each in self.reasoning_levels if each != "off" or level == "off"]
        return min(accepted, key=lambda each: (abs(rank(each) - rank(level)), -rank(each)), default=None)
