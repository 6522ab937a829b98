"""The searches and the sources of a reply.

Gemini lists its sources (``groundingChunks``) and the passages that they support (``groundingSupports``), usually after
the text. A passage is given in bytes of UTF-8, which in a stream count from the start of all the text, and it is quoted
too. Where the two disagree, the quotation is right. A passage waits until its text and its sources have arrived. A
source that supports no passage is cited when the reply ends.
"""

from collections.abc import Hashable, Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from anyio_events import Citation
from anyio_events.provider import MessageWriter

from .._shared.citations import cite_in_blocks
from .._shared.fields import first_text, objects_in
from ._quirks import Quirks

_KINDS = ("web", "retrievedContext", "maps", "image")
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))  # in UTF-8, all but the first byte of a character


class _Passage(NamedTuple):
    """Some text that a source supports. The source is given itself, or by its number."""

    first_byte: int
    last_byte: int
    quoted: str | None
    source: int | dict[str, Any]

    @classmethod
    def of(cls, segment: object, source: int | dict[str, Any]) -> _Passage:
        fields = segment if isinstance(segment, dict) else {}
        first, last = fields.get("startIndex") or 0, fields.get("endIndex") or 0  # a zero is left out
        if not (isinstance(first, int) and isinstance(last, int) and 0 <= first <= last):
            first = last = 0
        return cls(first, last, first_text(fields, "text"), source)


class Grounding:
    """Writes searches and citations. ``texts`` is the decoder's list of the keys of its text blocks, as it grows."""

    def __init__(self, writer: MessageWriter, quirks: Quirks, texts: list[Hashable]) -> None:
        self._writer = writer
        self._by_prompt = quirks.search_charge == "prompt"
        self._texts = texts
        self._sources: list[dict[str, Any]] = []
        self._used: set[int] = set()
        self._waiting: list[_Passage] = []
        self._cited: set[str] = set()
        self._queries: set[str] = set()
        writer.before_end(self._cite_the_rest)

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
        for support in objects_in(metadata.get("groundingSupports")):
            numbers = support.get("groundingChunkIndices")
            for number in numbers if isinstance(numbers, list) else ():
                if isinstance(number, int) and number >= 0:
                    self._waiting.append(_Passage.of(support.get("segment"), number))
        self._cite_waiting(ending=False)

    def add_quotations(self, metadata: object) -> None:
        """Take a chunk's ``citationMetadata``, which names what the model has quoted at length."""
        if isinstance(metadata, dict):
            sources = objects_in(metadata.get("citationSources") or metadata.get("citations"))
            self._waiting += [_Passage.of(source, source) for source in sources]
            self._cite_waiting(ending=False)

    def _count(self, queries: object) -> list[str]:
        asked = [query for query in queries if isinstance(query, str) and query] if isinstance(queries, list) else []
        if asked:
            self._queries.update(asked)
            self._writer.set_usage(searches=1 if self._by_prompt else len(self._queries))
        return asked

    def _cite_waiting(self, *, ending: bool) -> None:
        if not self._waiting:
            return
        text = "".join([self._writer.written(key) for key in self._texts])
        encoded = text.encode()
        passages, self._waiting = self._waiting, []
        places = _in_characters(encoded, [byte for each in passages for byte in (each.first_byte, each.last_byte)])
        for passage in passages:
            source = passage.source
            span = _span(text, places[passage.first_byte], places[passage.last_byte], passage.quoted)
            has_text = span is not None if passage.quoted else passage.last_byte <= len(encoded)
            has_source = not isinstance(source, int) or source < len(self._sources)
            if not (has_source and (has_text or ending)):
                self._waiting.append(passage)
            elif isinstance(source, int):
                self._used.add(source)
                self._cite(self._sources[source], span)
            else:
                self._cite(source, span)

    def _cite_the_rest(self) -> None:
        self._cite_waiting(ending=True)
        for number, source in enumerate(self._sources):
            if number not in self._used:
                self._cite(source, None)

    def _cite(self, source: dict[str, Any], span: tuple[int, int] | None) -> None:
        if source and (identity := repr((source, span))) not in self._cited:
            self._cited.add(identity)
            cite_in_blocks(self._writer, self._texts, _citation(source, *span or (None, None)))


def _in_characters(encoded: bytes, offsets: Iterable[int]) -> dict[int, int]:
    """For each offset in bytes, how many characters come before it."""
    places = {0: 0}
    for before, offset in pairwise(sorted({0, *offsets})):
        places[offset] = places[before] + len(encoded[before:offset].translate(None, _CONTINUATION_BYTES))
    return places


def _span(text: str, start: int, end: int, quoted: str | None) -> tuple[int, int] | None:
    """Where a passage is in ``text``, given where its offsets point."""
    if quoted is None or text[start:end] == quoted:
        return (start, end) if start < end else None
    # The offsets count from the start of one part, or include the thinking. Take the nearest place that fits.
    places = [place for place in (text.find(quoted, start), text.rfind(quoted, 0, start + len(quoted))) if place >= 0]
    nearest = min(places, key=lambda place: abs(place - start), default=None)
    return None if nearest is None else (nearest, nearest + len(quoted))


def _citation(source: dict[str, Any], start: int | None, end: int | None) -> Citation:
    fields = next((source[kind] for kind in _KINDS if isinstance(source.get(kind), dict)), source)
    if isinstance(excerpt := fields.get("ragChunk"), dict):  # Vertex's RAG Engine
        fields = excerpt | fields
    pages = None
    match fields:
        case {"pageNumber": int(page)}:
            pages = page, page
        case {"pageSpan": {"firstPage": int(first), "lastPage": int(last)}}:
            pages = first, last
    return Citation(
        url=first_text(fields, "uri", "sourceUri"),
        title=first_text(fields, "title", "domain"),
        cited_text=first_text(fields, "text"),
        start=start,
        end=end,
        pages=pages,
        data=source,
    )
