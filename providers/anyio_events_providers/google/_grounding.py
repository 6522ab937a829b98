"""The searches and the sources of a reply.

Gemini lists its sources (``groundingChunks``) and the passages that they support (``groundingSupports``) after the
text. A passage is given in bytes of UTF-8, which in a stream count from the start of all the text, and it is quoted
too. Where the two disagree, the quotation is right. A source that supports no passage is cited when the reply ends.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

from anyio_events import Citation
from anyio_events.provider import MessageWriter

from .._shared.fields import first_text, objects_in
from ._quirks import Quirks

_KINDS = ("web", "retrievedContext", "maps", "image")


class Grounding:
    """Writes searches and citations. ``texts`` is the decoder's list of the keys of its text blocks, as it grows."""

    def __init__(self, writer: MessageWriter, quirks: Quirks, texts: list[Hashable]) -> None:
        self._writer = writer
        self._by_prompt = quirks.search_charge == "prompt"
        self._texts = texts
        self._sources: list[dict[str, Any]] = []
        self._used: set[int] = set()
        self._cited: set[str] = set()
        self._queries: set[str] = set()
        writer.before_end(self._cite_unused)

    def server_part(self, part: Mapping[str, Any]) -> None:
        """Gemini 3 may tell of a search while it runs."""
        match part:
            case {"toolCall": {"toolType": str(kind)} as call} if kind.startswith("GOOGLE_SEARCH"):
                arguments = call.get("args")
                queries = self._count(arguments.get("queries") if isinstance(arguments, dict) else None)
                self._writer.search(str(call.get("id")), queries)
            case {"toolResponse": {"toolType": str(kind)} as response} if kind.startswith("GOOGLE_SEARCH"):
                self._writer.search(str(response.get("id")), done=True)

    def add(self, metadata: object) -> None:
        """Take a chunk's ``groundingMetadata``."""
        if not isinstance(metadata, dict):
            return
        known = set(self._queries)
        if new := [query for query in self._count(metadata.get("webSearchQueries")) if query not in known]:
            self._writer.search(len(known), new, done=True)
        # A chunk may repeat the sources before it, or only add to them. Either way, they are numbered as one list.
        sources = objects_in(metadata.get("groundingChunks"))
        self._sources = sources if sources[: len(self._sources)] == self._sources else self._sources + sources
        supports = objects_in(metadata.get("groundingSupports"))
        blocks = [self._writer.written(key) for key in self._texts] if supports else []
        text = "".join(blocks)
        for support in supports:
            segment, numbers = support.get("segment"), support.get("groundingChunkIndices")
            span = _span(segment, text) if isinstance(segment, dict) else None
            for number in numbers if isinstance(numbers, list) else ():
                if isinstance(number, int) and 0 <= number < len(self._sources):
                    self._used.add(number)
                    self._cite(self._sources[number], span, blocks)

    def add_quotations(self, metadata: object) -> None:
        """Take a chunk's ``citationMetadata``, which names what the model has quoted at length."""
        if isinstance(metadata, dict):
            blocks = [self._writer.written(key) for key in self._texts]
            for source in objects_in(metadata.get("citationSources") or metadata.get("citations")):
                self._cite(source, _span(source, "".join(blocks)), blocks)

    def _count(self, queries: object) -> list[str]:
        asked = [query for query in queries if isinstance(query, str) and query] if isinstance(queries, list) else []
        if asked:
            self._queries.update(asked)
            self._writer.set_usage(searches=1 if self._by_prompt else len(self._queries))
        return asked

    def _cite_unused(self) -> None:
        for number, source in enumerate(self._sources):
            if number not in self._used:
                self._cite(source, None, [])

    def _cite(self, source: dict[str, Any], span: tuple[int, int] | None, blocks: list[str]) -> None:
        if (identity := repr((source, span))) in self._cited:
            return
        self._cited.add(identity)
        if span is None:
            self._writer.cite(self._texts[-1] if self._texts else "sources", _citation(source, None, None))
            return
        start, end = span
        for key, block in zip(self._texts, blocks, strict=True):  # a passage may run on into the next block
            if max(start, 0) < min(end, len(block)):
                self._writer.cite(key, _citation(source, max(start, 0), min(end, len(block))))
            start, end = start - len(block), end - len(block)


def _span(segment: Mapping[str, Any], text: str) -> tuple[int, int] | None:
    """Where a passage is in ``text``, in characters."""
    first, last = segment.get("startIndex") or 0, segment.get("endIndex") or 0  # a zero is left out
    if not (isinstance(first, int) and isinstance(last, int) and 0 <= first <= last):
        return None
    encoded = text.encode()
    start, end = (len(encoded[:offset].decode(errors="ignore")) for offset in (first, last))
    quoted = first_text(segment, "text")
    if quoted is None or text[start:end] == quoted:
        return (start, end) if start < end else None
    # The offsets count from the start of one part, or include the thinking. Take the nearest place that fits.
    places = [place for place in (text.find(quoted, start), text.rfind(quoted, 0, start + len(quoted))) if place >= 0]
    nearest = min(places, key=lambda place: abs(place - start), default=None)
    return None if nearest is None else (nearest, nearest + len(quoted))


def _citation(source: dict[str, Any], start: int | None, end: int | None) -> Citation:
    fields = next((source[kind] for kind in _KINDS if isinstance(source.get(kind), dict)), source)
    page = fields.get("pageNumber")
    return Citation(
        url=first_text(fields, "uri", "sourceUri"),
        title=first_text(fields, "title", "domain"),
        cited_text=first_text(fields, "text"),
        start=start,
        end=end,
        pages=(page, page) if isinstance(page, int) else None,
        data=source,
    )
