"""Lines that hold large files. No I/O.

Such a file is never made into text, which would be one more copy of it. It is copied a slice at a time, since no other
thread runs during a copy, and that includes the event loop's.
"""

import io
from collections.abc import Callable
from typing import Any

LARGE = 1024 * 1024  # bytes
_KEY = b'"data":"'  # Inside a string the quotes would be escaped, so this is always the start of a value.


def _copy(data: bytes, start: int, end: int) -> bytes:
    part, copy = memoryview(data)[start:end], io.BytesIO()
    for at in range(0, len(part), LARGE):
        copy.write(part[at : at + LARGE])
    return copy.getvalue()


def parse_with_files(line: bytes, parse: Callable[[bytes], dict[str, Any]], *, empty: bool) -> dict[str, Any]:
    """Like ``parse(line)``, but the base64 of a message's large files is ``bytes``, as ``from_json`` takes it.

    With ``empty``, those files have no bytes.
    """
    rest: list[bytes] = []
    files: dict[str, bytes] = {}
    done = end = 0
    while (key := line.find(_KEY, end)) >= 0 and (end := line.find(b'"', start := key + len(_KEY))) >= 0:
        if end - start >= LARGE and line.find(b"\\", start, end) < 0:
            files[f"\0{start}"] = b"" if empty else _copy(line, start, end)
            rest += [line[done:start], b"\\u0000%d" % start]
            done = end
    if not files:
        return parse(line)
    data = parse(b"".join([*rest, line[done:]]))
    message = data.get("message")
    content = message.get("content") if isinstance(message, dict) else None
    for block in content if isinstance(content, list) else ():
        if isinstance(block, dict) and isinstance(block.get("file"), dict):
            for holder in block, block["file"]:
                if isinstance(mark := holder.get("data"), str) and mark in files:
                    holder["data"] = files.pop(mark)
    if not files:
        return data
    files.clear()  # Something large was not a file, so it must be text after all.
    return parse(line)
