"""The sources of a reply, wherever a server puts them.

Some come before any text, and some are repeated in every chunk. Each is cited once, as soon as there is text.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from anyio_events.provider import MessageWriter

from .._shared.fields import first_text, objects_in
from .._shared.openai.citations import from_annotation
from .._shared.openai.parts import query_in
from ._payloads import Chunk


class Sources:
    """Collects citations for the text at ``key``."""

    def __init__(self, writer: MessageWriter, key: Hashable) -> None:
        self.waiting: list[dict[str, Any]] = []
        self._writer = writer
        self._key = key
        self._seen: set[object] = set()

    def add_annotations(self, annotations: object) -> None:
        """OpenAI's, OpenRouter's and Groq's. Other kinds of annotation, such as a parsed file, aren't sources."""
        for annotation in objects_in(annotations):
            if str(annotation.get("type")).endswith("_citation"):
                self.add(annotation, repr(annotation))

    def add_lists(self, chunk: Chunk) -> None:
        """Perplexity's, xAI's and Z.ai's. The text refers to ``citations`` by number, so their order is kept."""
        pages = {str(page.get("url")): page for page in objects_in(chunk.search_results)}
        urls = [url for url in chunk.citations if isinstance(url, str)] if isinstance(chunk.citations, list) else []
        listed = [pages.get(url) or {"url": url} for url in urls]
        linked = [{**page, "url": page.get("link")} for page in objects_in(chunk.web_search)]
        self._add_pages([*listed, *objects_in(chunk.citations), *pages.values(), *linked])

    def add_executed_tools(self, tools: object) -> None:
        """Groq tells of each tool that it runs twice: as it starts, and with its output."""
        for tool in objects_in(tools):
            if tool.get("type") in ("search", "browser_search"):
                self._writer.search(
                    str(tool.get("index")), query_in(tool.get("arguments")), done=bool(tool.get("output"))
                )
            if isinstance(found := tool.get("search_results"), dict):
                self._add_pages(objects_in(found.get("results")))

    def add(self, source: dict[str, Any], identity: Hashable) -> None:
        if identity not in self._seen:
            self._seen.add(identity)
            self.waiting.append(source)

    def cite(self, skipped: int) -> None:
        """Cite those that wait. ``skipped`` characters of the content aren't in the text, since they were thinking."""
        if self.waiting:
            before = len(self._writer.partial.text) - len(self._writer.written(self._key))
            for source in self.waiting:
                self._writer.cite(self._key, from_annotation(source, -skipped - before))
            self.waiting.clear()

    def _add_pages(self, pages: list[dict[str, Any]]) -> None:
        for page in pages:
            if url := first_text(page, "url"):
                self.add(page, url)
