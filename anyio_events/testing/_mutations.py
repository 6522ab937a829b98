"""Turns a valid JSON payload into the ones that a decoder doesn't expect."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

#: As JSON text, since Python's encoder can't write them all.
_ODD_VALUES = (
    *("null", "true", "0", "-1", "1.5", "1e999", "9" * 400),
    *('""', '"x"', '"7"', r'"\ud83d"', r'"\udc00\u0000"'),
    *("[]", "[null]", '["x"]', "[[]]", "[{}]", "{}", '{"type":[]}', r'{"\ud83d":"\ud83d"}'),
    *("[" * depth + "]" * depth for depth in (250, 5000)),
    '{"a":' * 250 + "1" + "}" * 250,
)
_HOLE = "\0hole"


def _with_holes(payload: bytes) -> list[tuple[bytes, bytes]]:
    """For each value in ``payload``, at any depth, the JSON before it and after it. Empty if it isn't JSON."""
    try:
        parsed = json.loads(payload)
    except ValueError, RecursionError:
        return []
    parts = (json.dumps(each).encode().partition(json.dumps(_HOLE).encode()) for each in _holes(parsed))
    return [(before, after) for before, _, after in parts]


def odd_variants(
    frames: Sequence[tuple[bytes, bytes]], seen: set[object]
) -> Iterator[tuple[list[tuple[bytes, bytes]], str]]:
    """``frames`` with each odd value in each place of each payload, and where. Shapes in ``seen`` are skipped."""
    for at, (name, payload) in enumerate(frames):
        for before, after in _with_holes(payload):
            shape = name, before[-24:].translate(None, b"0123456789"), before.count(b"{") - before.count(b"}")
            if shape in seen:
                continue
            seen.add(shape)
            for odd in _ODD_VALUES:
                where = f"event {at}: {before[-200:].decode()}{odd[:30]}{after[:60].decode()}"
                yield [*frames[:at], (name, before + odd.encode() + after), *frames[at + 1 :]], where


def _holes(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from ({**value, name: each} for each in _holes(inner))
    elif isinstance(value, list):
        for at, inner in enumerate(value):
            yield from ([*value[:at], each, *value[at + 1 :]] for each in _holes(inner))
    yield _HOLE
