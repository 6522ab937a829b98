"""The keyword arguments of the entry points."""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypedDict, get_args

import attrs

from ..llm import REASONING_LEVELS, CacheRetention, ReasoningLevel

type ApiKey = str | Callable[[], str | Awaitable[str]]


@attrs.frozen
class ResponseInfo:
    """The head of an HTTP reply, for ``on_response``.

    Attributes:
        status: Its status.
        headers: Its headers, with lower-case names.
    """

    status: int
    headers: Mapping[str, str] = attrs.field(repr=False)


class CommonSettings(TypedDict, total=False):
    """What all four entry points take, and agents too.

    Attributes:
        api_key: The key, or a function that gives one for each attempt; a sync function runs in a thread. By
            default, the vendor's environment variable.
        api_keys: Keys by vendor, such as ``{"openai": key}``, for a model that is made of several vendors' models.
        max_tokens: The limit on output.
        temperature: Left out for models that refuse it.
        top_p: Sample only from the likeliest tokens that add up to this probability, where the API has it.
        seed: Makes sampling repeatable, where the API has it.
        stop: A text, or several, at which the model stops, where the API has them.
        tool_choice: ``auto``, ``none``, ``required``, or the name of a tool.
        headers: More HTTP headers. A value of None removes one of ours.
        extra_body: More JSON for the request, merged into ours: objects field by field, and lists by appending.
        timeout: Seconds for the whole reply, with its retries. It then ends as aborted. No limit by default.
        idle_timeout: Seconds without a byte, 600 by default. It then ends as an error. None is no limit.
        max_retries: How often a transient failure is retried, before any content only. 2 by default.
        cache_retention: ``none``, ``short`` (the default) or ``long``, where the API has prompt caching.
        session_id: Ties requests together, for vendors that route their cache by it.
        on_payload: Gets the request's JSON, and may change it or return another. Sync or async.
        on_response: Gets a :class:`ResponseInfo` for each attempt. Sync or async.
    """

    api_key: ApiKey | None
    api_keys: Mapping[str, ApiKey] | None
    max_tokens: int | None
    temperature: float | None
    top_p: float | None
    seed: int | None
    stop: str | Sequence[str] | None
    tool_choice: str | None
    headers: Mapping[str, str | None] | None
    extra_body: Mapping[str, Any] | None
    timeout: float | None
    idle_timeout: float | None
    max_retries: int
    cache_retention: CacheRetention
    session_id: str | None
    on_payload: Callable[[dict[str, Any]], object] | None
    on_response: Callable[[ResponseInfo], object] | None


class Settings(CommonSettings, total=False):
    """What all four entry points take: the :class:`CommonSettings`, and one more.

    Attributes:
        output_type: A type or a JSON Schema that the reply must follow. The value is the message's ``output``.
    """

    output_type: Any


class WireSettings(Settings, total=False):
    """What ``stream`` and ``complete`` take.

    Attributes:
        options: The wire's own options, such as ``AnthropicOptions(...)``.
    """

    options: object


class SimpleSettings(Settings, total=False):
    """What ``stream_simple`` and ``complete_simple`` take.

    Attributes:
        reasoning: How hard to think. It is mapped to the nearest level that the model accepts.
    """

    reasoning: ReasoningLevel | None


class AnySettings(WireSettings, SimpleSettings, total=False):
    """Settings for a model whose wire isn't known in advance, such as an agent's, or one that a wrapper forwards to.

    ``options`` may be a list. Each wire takes the options of its own class, and ignores the others.
    """


def _number(least: float, kind: Any = int | float, most: float = math.inf) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, kind) and not isinstance(value, bool) and least <= value <= most


def _is_key(value: object) -> bool:
    return isinstance(value, str) or callable(value)


def _is_stop(value: object) -> bool:
    texts = [value] if isinstance(value, str) else value
    return isinstance(texts, Sequence) and all(isinstance(text, str) and text for text in texts)


_CHECKS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "api_key": (_is_key, "a str or a function"),
    "api_keys": (
        lambda value: isinstance(value, Mapping) and all(map(_is_key, value.values())),
        "a mapping of each vendor's name to a str or a function",
    ),
    "max_tokens": (_number(1, int), "a whole number, 1 or more"),
    "temperature": (_number(0), "a number, 0 or more"),
    "top_p": (_number(0, most=1), "a number from 0 to 1"),
    "seed": (_number(-math.inf, int), "a whole number"),
    "stop": (_is_stop, "a str or a list of them, none empty"),
    "tool_choice": (lambda value: isinstance(value, str), "'auto', 'none', 'required' or the name of a tool"),
    "headers": (
        lambda value: isinstance(value, Mapping) and all(isinstance(each, str | None) for each in value.values()),
        "a mapping of str to str",
    ),
    "extra_body": (lambda value: isinstance(value, Mapping), "a mapping"),
    "timeout": (_number(0), "a number of seconds"),
    "idle_timeout": (_number(0), "a number of seconds"),
    "max_retries": (_number(0, int), "a whole number, 0 or more"),
    "cache_retention": (get_args(CacheRetention).__contains__, "'none', 'short' or 'long'"),
    "session_id": (lambda value: isinstance(value, str), "a str"),
    "on_payload": (callable, "a function"),
    "on_response": (callable, "a function"),
    "reasoning": (REASONING_LEVELS.__contains__, f"one of {', '.join(REASONING_LEVELS)}"),
}
_ELSEWHERE = {
    "reasoning": "use stream_simple or complete_simple",
    "options": "use stream or complete",
    "base_url": "use get_model('vendor/id', base_url=...) as the model",
    "system": "did you mean 'system_prompt'?",
}


def check_settings(settings: Mapping[str, Any], shape: Any) -> None:
    """Raise for a mistake in the calling code. Values aren't shown, since a misplaced one may be a key."""
    for name, value in settings.items():
        if name not in shape.__optional_keys__:
            import difflib

            close = difflib.get_close_matches(name, shape.__optional_keys__, 1)
            hint = _ELSEWHERE.get(name) or (f"did you mean {close[0]!r}?" if close else "see Settings")
            raise TypeError(f"{name!r} is not a setting here; {hint}")
        if value is not None and name in _CHECKS and not _CHECKS[name][0](value):
            wrong_value = name in ("cache_retention", "reasoning") or (
                isinstance(value, int | float) and "number" in _CHECKS[name][1]
            )
            raise (ValueError if wrong_value else TypeError)(f"{name} must be {_CHECKS[name][1]}")
