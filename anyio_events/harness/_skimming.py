"""Checks a message's line in a single call, without building its texts, which are most of a session's bytes."""

from __future__ import annotations

from typing import Literal

import msgspec

from ..llm import _Assistant, _Call, _Image, _Result, _Text, _Thinking, _User
from ._entries import Envelope

_QUOTE = ord('"')


class _SkimmedText(_Text, tag="text"):
    text: msgspec.Raw  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if memoryview(self.text)[0] != _QUOTE:
            raise ValueError("not a string")


class _SkimmedThinking(_Thinking, tag="thinking"):
    thinking: msgspec.Raw  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if memoryview(self.thinking)[0] != _QUOTE:
            raise ValueError("not a string")


class _SkimmedReply(_Assistant, tag="assistant"):
    content: list[_SkimmedText | _SkimmedThinking | _Call]  # type: ignore[assignment]


class _SkimmedResult(_Result, tag="toolResult"):
    content: str | list[_SkimmedText | _Image] | None  # type: ignore[assignment]


class _SkimmedEntry(Envelope):
    type: Literal["message"]
    message: _User | _SkimmedReply | _SkimmedResult


skim = msgspec.json.Decoder(_SkimmedEntry).decode
"""Raises ``ValueError`` for any other line. It takes for granted that the bytes are UTF-8."""
