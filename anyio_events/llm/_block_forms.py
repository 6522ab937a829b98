"""The blocks of a message in pi's JSON form. The rules at the top of ``_forms`` hold here too."""

from typing import Any

from ._codec import Form, Writing, add_form
from ._content import Citation, Search, TextContent, ThinkingContent, ToolCall
from ._files import FileContent, ImageContent, describe, unchecked_image
from ._media import COMMON_IMAGES


class CitationForm(Form):
    url: str | None = None
    title: str | None = None
    cited_text: str | None = None
    start: int | None = None
    end: int | None = None
    document: int | None = None
    pages: tuple[int, int] | None = None
    data: Any = None

    @classmethod
    def of(cls, it: Citation, writing: Writing) -> CitationForm:
        return cls(it.url, it.title, it.cited_text, it.start, it.end, it.document, it.pages, it.data)

    def load(self) -> Citation:
        return Citation(
            self.url, self.title, self.cited_text, self.start, self.end, self.document, self.pages, self.data
        )


class FileForm(Form):
    """pi has no block for files, so a file is an extra key of a block that pi does have: an image, or a note."""

    mime_type: str
    name: str | None = None
    url: str | None = None
    file_id: str | None = None
    provider: str | None = None
    data: Any = None  # not here if it is the image's

    @classmethod
    def of(cls, it: FileContent, writing: Writing) -> TextForm | ImageForm:
        file = cls(it.mime_type, it.name, it.url, it.file_id, it.provider)
        if it.size is not None:
            if it.mime_type in COMMON_IMAGES:
                return ImageForm(it.base64(), it.mime_type, file)
            file.data = it.base64()
        return TextForm(f"[file {describe(it)}]", file=file)

    def load(self) -> FileContent:
        if self.url is not None:
            return FileContent(self.url, self.mime_type, self.name)
        if self.file_id is not None:
            return FileContent.from_id(self.file_id, self.provider or "", self.mime_type, self.name)
        if not isinstance(self.data, str | bytes):
            raise ValueError("a file has no data, URL or id")
        return FileContent.from_base64(self.data, self.mime_type, self.name)


class TextForm(Form, tag="text"):
    text: str
    text_signature: str | None = None
    replay: dict[str, Any] | None = None
    citations: list[CitationForm] | None = None
    file: FileForm | None = None

    @classmethod
    def of(cls, it: Any, writing: Writing) -> TextForm:
        return cls(it.text, it.signature, it.replay, writing(it.citations or None))

    def load(self) -> TextContent | FileContent:
        if self.file is not None:
            return self.file.load()
        return TextContent(self.text, self.text_signature, self.replay, citations=loaded(self.citations))


class ThinkingForm(Form, tag="thinking"):
    thinking: str
    thinking_signature: str | None = None
    redacted: bool = False
    replay: dict[str, Any] | None = None

    @classmethod
    def of(cls, it: Any, writing: Writing) -> ThinkingForm:
        return cls(it.thinking, it.signature, it.redacted, it.replay)

    def load(self) -> ThinkingContent:
        return ThinkingContent(self.thinking, self.thinking_signature, self.replay, self.redacted)


class ImageForm(Form, tag="image"):
    data: Any
    mime_type: str
    file: FileForm | None = None

    @classmethod
    def of(cls, it: ImageContent, writing: Writing) -> ImageForm:
        return cls(it.data, it.mime_type)

    def load(self) -> ImageContent | FileContent:
        if self.file is not None and isinstance(self.data, str | bytes):
            return FileContent.from_base64(self.data, self.mime_type, self.file.name)
        if not isinstance(self.data, str):
            raise ValueError("an image's data is not a string")
        return unchecked_image(self.data, self.mime_type)


class CallForm(Form, tag="toolCall"):
    id: str
    name: str
    arguments: dict[str, Any] | None
    thought_signature: str | None = None
    replay: dict[str, Any] | None = None
    partial_json: str | None = None  # only if the call isn't complete
    # Only pi writes these two.
    arguments_error: str | None = None
    namespace: str | None = None

    @classmethod
    def of(cls, it: Any, writing: Writing) -> CallForm:
        return cls(it.id, it.name, it.arguments, it.signature, it.replay, None if it.complete else it.raw_arguments)

    def load(self) -> ToolCall:
        raw = self.partial_json if self.arguments_error is None else ""
        replay = self.replay or ({"namespace": self.namespace} if self.namespace else self.replay)
        return ToolCall(self.id, self.name, self.arguments, raw is None, raw, self.thought_signature, replay)


class SearchForm(Form):
    queries: tuple[str, ...]
    done: bool

    @classmethod
    def of(cls, it: Search, writing: Writing) -> SearchForm:
        return cls(it.queries, it.done)

    def load(self) -> Search:
        return Search(self.queries, self.done)


def loaded(forms: Any) -> tuple[Any, ...]:
    return tuple([form.load() for form in forms]) if forms else ()


add_form(Citation, CitationForm)
add_form(TextContent, TextForm)
add_form(ThinkingContent, ThinkingForm)
add_form(ImageContent, ImageForm)
add_form(FileContent, FileForm, read_by=TextForm | ImageForm)
add_form(ToolCall, CallForm)
add_form(Search, SearchForm)
