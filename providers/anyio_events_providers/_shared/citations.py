"""Citations whose offsets count from the start of all a reply's text, which may be in several blocks."""

from collections.abc import Hashable, Sequence

import attrs

from anyio_events import Citation
from anyio_events.provider import MessageWriter


def cite_in_blocks(writer: MessageWriter, keys: Sequence[Hashable], citation: Citation) -> None:
    """Give ``citation`` to each of the text blocks at ``keys`` that its passage touches, with that block's offsets.

    The last block may still grow, so it takes all that lies beyond the others, and any citation without a passage.
    """
    *earlier, last = [key for key in keys if writer.written(key)] or ["sources"]
    start, end = citation.start, citation.end
    if start is None or end is None:
        writer.cite(last, citation)
        return
    for key in earlier:
        length = len(writer.written(key))
        if start < length or end <= length:
            writer.cite(key, attrs.evolve(citation, start=start, end=min(end, length)))
        if end <= length:
            return
        start, end = max(start - length, 0), end - length
    writer.cite(last, attrs.evolve(citation, start=start, end=end))
