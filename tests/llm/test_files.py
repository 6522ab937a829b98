"""Files: their types, what each model is sent for them, and their way into a request."""

import base64
import json
import pickle
import tracemalloc

import attrs
import pytest

from anyio_events.llm import (
    AssistantMessage,
    Context,
    FileContent,
    FileRule,
    ImageContent,
    Model,
    ReplyError,
    Request,
    TextContent,
    Tool,
    ToolCall,
    ToolResultMessage,
    UserMessage,
    WebSearch,
    encode_json,
    encode_json_parts,
    from_json,
    to_json,
)

MODEL = Model("m", "api", "vendor")
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
WAV = b"RIFF$\0\0\0WAVEfmt \x10\0\0\0"
PDF = FileContent(b"%PDF-1.7\n%%EOF", name="a.pdf")
ANY_PDF = FileRule("application/pdf", url=True, file_id=True)


@pytest.mark.parametrize(
    ("data", "name", "mime_type"),
    [
        (b"%PDF-1.7\n", None, "application/pdf"),
        (b"%PDF-1.7\n", "notes.txt", "application/pdf"),
        (b"\xef\xbb\xbf\r\n%PDF-1.7\n", None, "application/pdf"),
        (b"Notice: line 3\n%PDF-1.7\n", "a.pdf", "application/pdf"),
        (b"A PDF starts with %PDF-1.7", None, "text/plain"),
        (b"GIF89a is a format", "a.txt", "text/plain"),
        (PNG, "photo.jpg", "image/png"),
        (WAV, None, "audio/wav"),
        (b"ID3\3\0\0\0\0\0\0\xff\xfb", None, "audio/mpeg"),
        (b"\xff\xfb\x90\0", "a.aac", "audio/mpeg"),
        (b"\xff\xf1\x50\x80", None, "audio/aac"),
        (b"\xff\xf8\x50\x80", "a.mp3", "audio/aac"),
        (b"ID3\4\0\0\0\0\1\2" + bytes(130) + b"\xff\xf9\x50\x80", None, "audio/aac"),
        pytest.param(b"ID3\4\0\0\0\1\0\0" + bytes(2**14) + b"\xff\xf1", "a.aac", "audio/aac", id="long tag"),
        (b"\0\0\0\x18ftypmp42\0\0\0\0", None, "video/mp4"),
        (b"\0\0\0\x18ftypmp42\0\0\0\0", "talk.m4a", "audio/mp4"),
        (b"PK\3\4\x14\0\6\0", "a.XLSX", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
        (b"BMW,Audi\r\n1,2\r\n", "cars.csv", "text/csv"),
        (b"\xef\xbb\xbf# Title", "a.md", "text/markdown"),
        (b"let a = 1", "a.rs", "text/plain"),
        (b"a" + "é".encode() * 4000, None, "text/plain"),
        (b"", None, "text/plain"),
        (b"\x07\0\xfe\x81", None, "application/octet-stream"),
    ],
)
def test_the_type_comes_from_the_bytes_or_the_name(data, name, mime_type):
    file = FileContent(data, name=name)
    assert (file.mime_type, file.size, file.data) == (mime_type, len(data), data)
    assert FileContent(data, "application/octet-stream", name) == file
    assert FileContent.from_base64(base64.b64encode(data).decode(), name=name) == file
    assert pickle.loads(pickle.dumps(file)) == file


def test_a_path_with_another_name_is_still_typed_by_its_own(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(data := b"a,b\n")
    assert FileContent(path, name="The sales") == FileContent(data, "text/csv", "The sales")


def test_a_path_is_read_at_once_and_a_url_never(tmp_path):
    (path := tmp_path / "a.pdf").write_bytes(PDF.data)
    file = FileContent(path)
    path.unlink()
    assert file == PDF
    linked = FileContent("https://me:secret@example.com/my%20report.PDF?signature=secret\n")
    assert (linked.mime_type, linked.name, linked.data) == ("application/pdf", "my report.PDF", None)
    assert "secret" not in repr(linked) and linked.url.endswith("=secret")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: FileContent("report.pdf"), "Path"),
        (lambda: FileContent("file:///tmp/a.pdf"), "http"),
        (lambda: FileContent("https://example.com/1706"), "mime_type"),
        (lambda: FileContent(3), "bytes"),
        (lambda: FileContent(PDF.data, "report.pdf"), "name="),
        (lambda: FileContent(PDF.data, 3), "mime_type"),
        (lambda: FileContent(PDF.data, name=3), "name must be a str"),
        (lambda: FileContent.from_id(None, "openai", "application/pdf"), "id"),
        (lambda: FileContent.from_base64(None), "base64"),
        (lambda: UserMessage(PDF.data), "got bytes"),
        (lambda: Context(PDF), "UserMessage"),
        (lambda: ImageContent(PNG, None), "mime_type"),
        (lambda: ImageContent(b"\0\0\0\x18ftypmp42\0\0\0\0", "image/png"), "FileContent"),
        (lambda: WebSearch(max_uses="3"), "max_uses"),
        (lambda: Context("Hi", tools=WebSearch()), "list"),
        (lambda: FileContent.from_base64('AAA", "b": "AAAA'), "base64"),
        (lambda: ImageContent("https://example.com/a.png", "image/png"), "FileContent"),
        (lambda: ImageContent("data:image/png;base64,AAAA", "image/png"), "FileContent"),
        (lambda: ImageContent(PDF.data, "application/pdf"), "FileContent"),
        (lambda: ImageContent(PDF.data, "image/png"), "FileContent"),
        (lambda: ImageContent(WAV, "image/png"), "FileContent"),
        (lambda: WebSearch(allowed_domains="a", blocked_domains="b"), "not both"),
        (lambda: Context("Hi", tools=[WebSearch]), r"WebSearch\(\)"),
        (lambda: Context("Hi", tools=[WebSearch(), Tool("web_search", "", {})]), "named"),
    ],
)
def test_mistakes_are_named(make, words):
    with pytest.raises((TypeError, ValueError), match=words):
        make()


def test_base64_in_lines_or_without_padding_is_made_standard():
    data = bytes(range(256))
    for text in (base64.encodebytes(data).decode(), base64.urlsafe_b64encode(data).decode().rstrip("=")):
        assert FileContent.from_base64(text, "audio/wav") == FileContent(data, "audio/wav")


@pytest.mark.parametrize("start", [PNG, b"%PDF-"])
def test_stored_base64_that_is_given_as_bytes_is_kept_without_a_copy(start):
    file = FileContent(start + bytes(2_000_000))
    form = json.loads(to_json(file))
    holder = form if "data" in form else form["file"]
    holder["data"] = holder["data"].encode()
    read = from_json(form, FileContent)
    assert read == file
    assert any(part is holder["data"] for part in encode_json_parts(read.base64()))
    with pytest.raises(ValueError):
        FileContent.from_base64(holder["data"][:-8] + b'"AAA')


def sent(messages, *rules, **model):
    return Request(attrs.evolve(MODEL, **model), Context(messages)).turns(files=rules)


@pytest.mark.parametrize(
    ("file", "rules", "model", "expected"),
    [
        (PDF, [ANY_PDF], {}, PDF),
        (FileContent("https://example.com/a.pdf"), [ANY_PDF], {}, None),
        (FileContent.from_id("f", "vendor", name="a.pdf"), [ANY_PDF], {}, None),
        (FileContent(WAV), [FileRule("audio/*")], {"files": ["audio/*"]}, None),
        (FileContent(PNG, "image/jpg"), [], {}, ImageContent(PNG, "image/png")),
        (ImageContent(PNG, "image/jpeg"), [], {}, ImageContent(PNG, "image/png")),
        (FileContent(b"a,b"), [FileRule("text/*")], {}, None),
        (
            FileContent(b"\xef\xbb\xbfa,b", name='"x\n.csv'),
            [FileRule("text/*")],
            {"files": ()},
            TextContent('[file "\\"x\\n.csv" (text/csv)]\na,b\n[end of file]'),
        ),
    ],
)
def test_what_is_sent(file, rules, model, expected):
    assert sent([UserMessage(file)], *rules, **model)[0].content == (expected or file,)


@pytest.mark.parametrize(
    ("file", "rules", "model", "why"),
    [
        (PDF, [], {}, "doesn't take application/pdf"),
        (PDF, [ANY_PDF], {"files": ()}, "doesn't take application/pdf"),
        (PDF, [ANY_PDF], {"max_file_bytes": 13}, "limit is 13"),
        (PDF, [FileRule("*", max_bytes=13)], {}, "limit is 13"),
        (ImageContent(PNG, "image/png"), [FileRule("image/*", inline=False, max_bytes=15)], {}, "limit is 15"),
        (ImageContent(PNG, "image/png"), [], {"max_file_bytes": 15}, "limit is 15"),
        (FileContent(b"", "application/pdf"), [ANY_PDF], {}, "empty"),
        (FileContent(PNG), [], {"images": False}, "no images"),
        (FileContent("https://example.com/a.pdf"), [FileRule("*")], {}, "by URL"),
        (FileContent("https://example.com/a.png"), [], {}, "by URL"),
        (FileContent.from_id("f", "other", name="a.pdf"), [ANY_PDF], {}, "belongs to other"),
        (FileContent("é".encode("utf-16"), name="a.txt"), [], {}, "UTF-8"),
        (FileContent("café,b".encode("cp1252"), name="a.csv"), [], {}, "UTF-8"),
    ],
)
def test_a_file_that_cannot_go_fails_the_newest_message_and_is_a_note_elsewhere(file, rules, model, why):
    question = UserMessage(["Read this.", file])
    for history in ([question], [question, AssistantMessage(stop_reason="error")]):
        with pytest.raises(ReplyError, match=why) as raised:
            sent(history, *rules, **model)
        assert raised.value.failure.kind == "invalid_request"
    later = [question, AssistantMessage([ToolCall("a", "f", {})]), ToolResultMessage("a", "f", file)]
    first, _, results = sent(later, *rules, **model)
    assert why in first.content[1].text and why in results.results[0].text


def pdf(size):
    return FileContent(b"%PDF-".ljust(size))


@pytest.mark.parametrize(
    ("files", "left_out"),
    [
        ([pdf(50), pdf(50)], []),
        ([pdf(50), pdf(50), pdf(50)], [0]),
        ([pdf(50), pdf(50), pdf(51)], [0, 1]),
        ([ImageContent(PNG.ljust(60), "image/png"), FileContent(PNG.ljust(41))], [0]),
        # What isn't sent as bytes takes no room, and is never left out for lack of it.
        ([pdf(50), pdf(101), FileContent(WAV.ljust(90)), pdf(50)], []),
        ([FileContent("https://example.com/a.pdf"), FileContent(b"text " * 9), pdf(60), pdf(60)], [2]),
        # Small files go in batches.
        ([pdf(10)] * 11, [0, 1]),
        ([pdf(10)] * 12, [0, 1]),
    ],
)
def test_the_oldest_files_become_notes_when_a_request_has_no_room_for_all(files, left_out):
    turns = sent(map(UserMessage, files), ANY_PDF, max_file_bytes=100)
    assert [index for index, turn in enumerate(turns) if "has room only" in repr(turn)] == left_out


def test_files_of_the_newest_message_that_do_not_fit_together_fail_it():
    question = UserMessage([pdf(60), pdf(60)])
    with pytest.raises(ReplyError, match="together they have 120 bytes, and the limit for a request is 100"):
        sent([question], ANY_PDF, max_file_bytes=100)
    first, _ = sent([question, UserMessage("Go on")], ANY_PDF, max_file_bytes=100)
    assert [type(block) for block in first.content] == [TextContent, FileContent]


def test_a_rule_may_keep_files_out_of_results():
    history = [AssistantMessage([ToolCall("a", "f", {})]), ToolResultMessage("a", "f", PDF)]
    assert sent(history, ANY_PDF)[1].results[0].content == (PDF,)
    assert "in a tool's result" in sent(history, FileRule("*", in_results=False))[1].results[0].text


@pytest.mark.parametrize("text", ["nul \0", "half \ud83d"])
def test_a_large_file_is_not_copied_into_a_body(text):
    data = b"%PDF-" + bytes(4_000_000)
    file = FileContent(data)
    body = {"text": text, "files": [file.base64(), file.data_url()]}
    tracemalloc.start()
    try:
        parts = encode_json_parts(body)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(data) // 10  # Loading a codec for the first time takes some of that.
    encoded = base64.b64encode(data).decode()
    assert b"".join(parts) == encode_json(body)
    assert json.loads(b"".join(parts)) == {
        "text": text.replace("\ud83d", "\ufffd"),
        "files": [encoded, f"data:application/pdf;base64,{encoded}"],
    }
