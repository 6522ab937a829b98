"""AWS's binary event stream.

A frame is its total length, the length of its headers and a CRC-32 of those two, then headers, a payload, and a CRC-32
of all that. Numbers are big-endian.
"""

import struct
from collections.abc import Iterator
from zlib import crc32

from anyio_events import ReplyError
from anyio_events.provider import MAX_EVENT_BYTES, encode_json, payload_parser

_PRELUDE_SIZE = 12
_CRC_SIZE = 4
# The sizes of header values, by type. Types 6 and 7, bytes and text, begin with their size.
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}

_read_sizes = struct.Struct(">II").unpack_from
_read_crc = struct.Struct(">I").unpack_from
_parse = payload_parser(object)


class EventStreamFramer:
    """Gives each frame's event type and payload. Exceptions are given as events named ``error``."""

    def __init__(self) -> None:
        self._unfinished = bytearray()
        self._needed = _PRELUDE_SIZE
        # Runs of frames have the same headers, which are parsed once.
        self._headers = b""
        self._name = b""

    def feed(self, data: bytes, /) -> Iterator[tuple[bytes, bytes]]:
        if self._unfinished:
            self._unfinished += data
            if len(self._unfinished) < self._needed:
                return
            data = bytes(self._unfinished)
            self._unfinished.clear()

        start, available = 0, len(data)
        self._needed = _PRELUDE_SIZE
        while available - start >= _PRELUDE_SIZE:
            size, headers_size = _read_sizes(data, start)
            payload_start, end = _PRELUDE_SIZE + headers_size, start + (size - _CRC_SIZE)
            frame = data[start:end]  # without its checksum
            # The checksum of a whole frame covers its prelude too, so the usual frame needs only that one.
            following = start + size
            if following > available or size - _CRC_SIZE < payload_start or crc32(frame) != _read_crc(data, end)[0]:
                _check_prelude(data[start : start + _PRELUDE_SIZE])
                if following <= available:
                    raise ReplyError("a frame doesn't match its checksum", "protocol")
                self._needed = size
                break
            start = following
            headers, payload = frame[_PRELUDE_SIZE:payload_start], frame[payload_start:]
            if headers != self._headers:
                _check_prelude(frame[:_PRELUDE_SIZE])
                fields = _parse_headers(headers)
                if error := _error_in(fields, payload):
                    yield b"error", error
                    continue
                self._headers, self._name = headers, fields.get(b":event-type", b"")
            if payload:
                yield self._name, payload
        self._unfinished += data[start:]


def _check_prelude(prelude: bytes) -> None:
    size, headers_size, crc = struct.unpack(">III", prelude)
    if crc32(prelude[:-_CRC_SIZE]) != crc or size < _PRELUDE_SIZE + headers_size + _CRC_SIZE:
        raise ReplyError("the start of a frame is corrupt", "protocol")
    if size > MAX_EVENT_BYTES:
        raise ReplyError(f"an event is larger than the limit of {MAX_EVENT_BYTES >> 20} MiB", "protocol")


def _parse_headers(data: bytes) -> dict[bytes, bytes]:
    fields = {}
    at = 0
    while at < len(data):
        name_end = at + 1 + data[at]
        name, kind = data[at + 1 : name_end], data[name_end] if name_end < len(data) else -1
        at = name_end + 1
        size = _VALUE_SIZES.get(kind)
        if kind in (6, 7):
            size = int.from_bytes(data[at : at + 2])
            at += 2
        if size is None or at + size > len(data):
            raise ReplyError("the headers of a frame are corrupt", "protocol")
        fields[name] = data[at : at + size]
        at += size
    return fields


def _error_in(fields: dict[bytes, bytes], payload: bytes) -> bytes | None:
    if fields.get(b":message-type") in (b"exception", b"error"):
        return _describe_error(fields, payload)
    name = fields.get(b":event-type", b"")
    return _describe_error({b":exception-type": name}, payload) if name.endswith(b"Exception") else None


def _describe_error(fields: dict[bytes, bytes], payload: bytes) -> bytes:
    """One JSON object, since an error is classified by its payload, and here its type is in a header."""
    kind = (fields.get(b":exception-type") or fields.get(b":error-code", b"")).decode(errors="replace")
    try:
        error = _parse(payload)
    except ValueError:
        error = (payload or fields.get(b":error-message", b"")).decode(errors="replace")
    original = error.get("originalMessage") if isinstance(error, dict) else None
    return encode_json({"type": kind, "error": error, "detail": original})
