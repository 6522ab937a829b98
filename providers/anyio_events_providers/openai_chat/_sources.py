"""The sources of a reply, wherever a server puts them.

Some come before any text, and some are repeated in every chunk. Each is cited once, as soon as there is text.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import attrs

from anyio_events.provider import MessageWriter

from .._shared.citations import cite_in_blocks
from .._shared.fields import first_text, objects_in
from .._shared.openai.citations import from_annotation
from .._shared.openai.parts import query_in
from ._payloads import Chunk, Delta


class Sources:
    """Collects citations. ``texts`` is the decoder's list of the keys of its text blocks, as it grows.

    Attributes:
        waiting: The sources that haven't been cited yet, each with its place if that isn't among its fields.
    """

    def __init__(self, writer: MessageWriter, texts: Sequence[Hashable]) -> None:
        self.waiting: list[tuple[dict[str, Any], int | None]] = []
        self._writer = writer
        self._texts = texts
        self._seen: set[Hashable] = set()

    def add_from(self, delta: Delta) -> None:
        for annotation in objects_in(delta.annotations):  # OpenAI, OpenRouter and Groq
            if str(annotation.get("type")).endswith("_citation"):  # other kinds, such as a parsed file, aren't sources
                self._add(annotation, repr(annotation))
        if isinstance(delta.context, dict):  # Azure, from the user's own data
            for number, document in enumerate(objects_in(delta.context.get("citations"))):
                self._add(document, (number, repr(document)))
        for tool in objects_in(delta.executed_tools):
            self._add_executed_tool(tool)

    def add_reference(self, part: dict[str, Any]) -> None:
        """Mistral puts a reference among the parts of the text, just after what it supports."""
        place = sum(len(self._writer.written(key)) for key in self._texts)
        self._add(part, (place, repr(part)), place or None)

    def add_lists(self, chunk: Chunk) -> None:
        """Perplexity's, xAI's and Z.ai's. The text refers to ``citations`` by number, so their order is kept."""
        pages = {str(page.get("url")): page for page in objects_in(chunk.search_results)}
        urls = [url for url in chunk.citations if isinstance(url, str)] if isinstance(chunk.citations, list) else []
        listed = [pages.get(url) or {"url": url} for url in urls]
        linked = [{**page, "url": page.get("link")} for page in objects_in(chunk.web_search)]
        self._add_pages([*listed, *objects_in(chunk.citations), *pages.values(), *linked])

    def cite(self, skipped: int) -> None:
        """Cite those that wait. ``skipped`` characters of the content aren't in the text, since they were thinking."""
        for source, place in self.waiting:
            citation = from_annotation(source, -skipped)
            if place is not None:
                citation = attrs.evolve(citation, start=place, end=place)
            cite_in_blocks(self._writer, self._texts, citation)
        self.waiting.clear()

    def _add_executed_tool(self, tool: dict[str, Any]) -> None:
        """Groq tells of each tool that it runs twice: as it starts, and with its output."""
        if tool.get("type") in ("search", "browser_search"):
            self._writer.search(str(tool.get("index")), query_in(tool.get("arguments")), done=bool(tool.get("output")))
        if isinstance(found := tool.get("search_results"), dict):
            self._add_pages(objects_in(found.get("results")))
        self._add_pages(objects_in(tool.get("browser_results")))

    def _add_pages(self, pages: list[dict[str, Any]]) -> None:
        for page in pages:
            if url := first_text(page, "url"):
                self._add(page, url)

    def _add(self, source: dict[str, Any], identity: Hashable, place: int | None = None) -> None:
        if identity not in self._seen:
            self._seen.add(identity)
            self.waiting.append((source, place))
