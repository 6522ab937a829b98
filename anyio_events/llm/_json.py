"""JSON as models and vendors really write it, and text that always encodes."""

import json
import math
import os
import re
from collections.abc import Callable, Mapping
from itertools import groupby
from pathlib import PurePath
from typing import Any

import jiter
import msgspec

_NUL = msgspec.Raw(b"\0")
_LARGE_PIECE = 16 * 1024
_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+(?:"|\\?\Z)', re.DOTALL)
_CONTROLS = {chr(code): f"\\u{code:04x}" for code in range(0x20)}
# Escapes are matched left to right, so that the second half of "\\" never starts one.
# A first half at the very end of a preview is kept, since its other half may follow.
_ESCAPE = re.compile(
    r"\\ud[89ab]..(?:\\ud[c-f]..|(?:\\(?:u[0-9a-f]{0,3})?)?\Z)|(\\ud[89a-f][0-9a-f]{2})|\\.", re.IGNORECASE | re.DOTALL
)


def valid_text(text: str) -> str:
    """Join surrogate pairs, and replace lone surrogates with U+FFFD."""
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text


class Encoded:
    """JSON that has been written already, in pieces. :func:`encode_json` puts it in place as it is."""

    __slots__ = ("parts",)

    def __init__(self, *parts: bytes) -> None:
        self.parts: tuple[bytes, ...] = parts

    def __repr__(self) -> str:
        return f"<{sum(map(len, self.parts))} bytes of JSON>"


class _HoldsEncoded(Exception):
    """Leaves the quick encoder, which can't set pieces aside."""


def _plain(value: object) -> object:
    """What to write for a value that msgspec doesn't know."""
    if isinstance(value, Encoded):
        raise _HoldsEncoded
    if isinstance(value, Mapping):
        return dict(value)
    # msgspec refuses subclasses of these, such as numpy's float64 and markupsafe's Markup.
    if isinstance(value, float | int):
        return float(value) if isinstance(value, float) else int(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, PurePath):
        return str(value)
    raise TypeError(f"a value of type {type(value).__name__} can't be written as JSON")


_encode = msgspec.json.Encoder(enc_hook=_plain).encode


def encode_json(value: object) -> bytes:
    """Write ``value`` as compact UTF-8 JSON. Lone surrogates in its strings become U+FFFD."""
    try:
        return _encode(value)
    except _HoldsEncoded, UnicodeEncodeError:
        return b"".join(encode_json_parts(value))


def encode_json_parts(value: object) -> list[bytes]:
    """:func:`encode_json` in pieces, which are to be sent in order. A file's bytes are one piece, and aren't copied."""
    aside: list[tuple[bytes, ...]] = []

    def set_aside(item: object, mark: object) -> object:
        if not isinstance(item, Encoded | msgspec.Raw):
            return _plain(item)
        aside.append(item.parts if isinstance(item, Encoded) else (bytes(item),))
        return mark

    try:
        # No JSON holds a NUL byte, so one marks the place of each piece that is set aside.
        between = msgspec.json.encode(value, enc_hook=lambda item: set_aside(item, _NUL)).split(b"\0")
    except UnicodeEncodeError:
        aside.clear()
        mark = os.urandom(16).hex()
        plain = msgspec.to_builtins(value, enc_hook=lambda item: set_aside(item, mark))
        # Only ``json`` takes a lone surrogate. It writes NaN, which is no JSON, so msgspec has the last word.
        repaired = json.loads(valid_text(json.dumps(plain, ensure_ascii=False)))
        between = _encode(repaired).split(f'"{mark}"'.encode())
    if not aside:
        return between

    pieces = [piece for before, parts in zip(between, [*aside, ()], strict=True) for piece in (before, *parts)]
    joined: list[bytes] = []
    for large, run in groupby(pieces, lambda piece: len(piece) >= _LARGE_PIECE):
        neighbours = list(run)
        joined += neighbours if large else [b"".join(neighbours)]
    return joined


def parse_model_json(text: str, *, partial: bool = False) -> Any:
    """Parse JSON that a model wrote, or with ``partial`` the start of it. Raises ``ValueError``.

    Nesting is limited to 200 levels, by jiter.
    """
    mode: Any = "trailing-strings" if partial else False
    try:
        return jiter.from_json(text.encode(), partial_mode=mode, allow_inf_nan=False, cache_mode="keys")
    except ValueError:
        # Models put raw newlines and halves of surrogate pairs in strings.
        # A preview may come here at every delta, so no Python runs for each character or ordinary escape.
        text = valid_text(text)
        surrogates = "\\ud" in text or "\\uD" in text
        if controls := [control for control in _CONTROLS if control in text]:
            text = _STRING.sub(lambda string: _escaped(string[0], controls), text)
        if surrogates:
            text = _ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], text)
        return jiter.from_json(text.encode(), partial_mode=mode, allow_inf_nan=False, cache_mode="keys")


def _escaped(string: str, controls: list[str]) -> str:
    for control in controls:
        string = string.replace(control, _CONTROLS[control])
    return string


def fenced_json(text: str) -> str | None:
    """What is inside the Markdown fence of ``text``, or None unless it has exactly one. Words may surround it."""
    opening = re.search(r"(?<![`~])(```++|~~~++)[ \t]*+(?:json[c5]?\b|[a-z]++(?=[ \t]*+\r?\n))?", text, re.IGNORECASE)
    if opening is None or text.lstrip().startswith(("{", "[")):  # A fence inside broken JSON is not the answer.
        return None
    # The last mark closes it, since the JSON's own strings may hold fences. Two fences then fail to parse.
    inside, closing, _ = text[opening.end() :].rpartition(opening[1])
    return inside.rstrip(opening[1][0]) if closing else text[opening.end() :]


def refuse_infinity(value: object) -> None:
    """Raise ``ValueError`` if parsed JSON had a number such as 1e999, which would be stored and sent back as null."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            refuse_infinity(item)
    elif isinstance(value, float) and math.isinf(value):
        raise ValueError("a number is out of range")


def preview_json(text: str) -> Any:
    """What the start of some JSON says so far, or None."""
    try:
        return parse_model_json(text, partial=True)
    except ValueError:
        return None


def payload_parser[T](shape: type[T]) -> Callable[[bytes], T]:
    """Make a fast function that parses a wire's JSON payloads as ``shape``, a ``msgspec.Struct`` for instance.

    It also takes what vendors send and strict parsers refuse: half of a surrogate pair (which the message writer
    joins to its other half), a raw newline in a string, bytes that aren't UTF-8. For anything else it raises
    ``ValueError``, which the client reports as a ``protocol`` failure.
    """
    decode = msgspec.json.Decoder(shape, strict=False).decode

    def parse(data: bytes) -> T:
        try:
            try:
                return decode(data)
            except msgspec.ValidationError:
                raise
            except ValueError:
                lenient = json.loads(data.decode(errors="replace"), strict=False)
                return msgspec.convert(lenient, shape, strict=False)
        except RecursionError:
            raise ValueError("the JSON is nested too deeply") from None

    return parse
