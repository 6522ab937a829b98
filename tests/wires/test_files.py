"""Files in prompts and in tools' results, on OpenAI's and Google's wires."""

import base64

import pytest
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from anyio_events import AssistantMessage, FileContent, ToolCall, ToolResultMessage, UserMessage

from .google.rules import check_request as check_gemini
from .histories import AUDIO, PDF, VIDEO
from .openai_chat.sdk_types import check_type
from .support import exchange, plain_model, request_body

pytestmark = pytest.mark.anyio

CHAT, RESPONSES, GEMINI = "openai-completions", "openai-responses", "google-generative-ai"
PDF_AT, PNG_AT, MP4_AT = (FileContent(f"https://example.com/a.{ending}") for ending in ("pdf", "png", "mp4"))
PDF_ID, PNG_ID = (FileContent.from_id("files/1", "test", kind) for kind in ("application/pdf", "image/png"))
WORD = FileContent(b"PK", "application/vnd.openxmlformats-officedocument.wordprocessingml.document", "notes")


def encoded(file):
    return base64.b64encode(file.data).decode()


def data_url(file):
    return f"data:{file.mime_type};base64,{encoded(file)}"


async def sent(api, history, **quirks):
    body = await request_body(plain_model(api, quirks=quirks), history)
    if api == GEMINI:
        check_gemini(body)
        return body["contents"]
    if not quirks:
        check_type(body, CompletionCreateParamsStreaming if api == CHAT else ResponseCreateParamsStreaming)
    return body["messages" if api == CHAT else "input"]


@pytest.mark.parametrize(
    ("form", "file", "part"),
    [
        (None, PDF, {"type": "file", "file": {"filename": PDF.name, "file_data": data_url(PDF)}}),
        (None, PDF_ID, {"type": "file", "file": {"file_id": "files/1"}}),
        (None, PNG_AT, {"type": "image_url", "image_url": {"url": PNG_AT.url}}),
        (None, AUDIO, {"type": "input_audio", "input_audio": {"data": encoded(AUDIO), "format": "mp3"}}),
        (
            None,
            FileContent(b"abc", "audio/x-wav"),
            {"type": "input_audio", "input_audio": {"data": "YWJj", "format": "wav"}},
        ),
        ("openrouter", PDF_AT, {"type": "file", "file": {"filename": "a.pdf", "file_data": PDF_AT.url}}),
        ("openrouter", VIDEO, {"type": "video_url", "video_url": {"url": data_url(VIDEO)}}),
        ("mistral", PDF_AT, {"type": "document_url", "document_url": PDF_AT.url, "document_name": "a.pdf"}),
        ("mistral", PDF_ID, {"type": "file", "file_id": "files/1"}),
        ("mistral", AUDIO, {"type": "input_audio", "input_audio": encoded(AUDIO)}),
    ],
)
async def test_a_file_on_chat_completions(form, file, part):
    [message] = await sent(CHAT, [UserMessage([file])], **({"file_form": form} if form else {}))
    assert message["content"] == [part]


@pytest.mark.parametrize(
    ("file", "part"),
    [
        (PDF, {"type": "input_file", "filename": PDF.name, "file_data": data_url(PDF)}),
        (WORD, {"type": "input_file", "filename": "notes.docx", "file_data": data_url(WORD)}),
        (PDF_AT, {"type": "input_file", "file_url": PDF_AT.url}),
        (PDF_ID, {"type": "input_file", "file_id": "files/1"}),
        (PNG_AT, {"type": "input_image", "image_url": PNG_AT.url, "detail": "auto"}),
        (PNG_ID, {"type": "input_image", "file_id": "files/1", "detail": "auto"}),
    ],
)
async def test_a_file_on_responses(file, part):
    assert (await sent(RESPONSES, [UserMessage([file])]))[0]["content"] == [part]
    assert (await sent(RESPONSES, with_result(file)))[-1]["output"] == [part]


@pytest.mark.parametrize(
    ("file", "parts"),
    [
        (
            PDF,
            [
                {"text": r'[file "a \"b\"\n../c.pdf"]'},
                {"inlineData": {"mimeType": PDF.mime_type, "data": encoded(PDF)}},
            ],
        ),
        (AUDIO, [{"inlineData": {"mimeType": "audio/mpeg", "data": encoded(AUDIO)}}]),
        (MP4_AT, [{"text": '[file "a.mp4"]'}, {"fileData": {"mimeType": "video/mp4", "fileUri": MP4_AT.url}}]),
        (
            PNG_ID,
            [
                {
                    "fileData": {
                        "mimeType": "image/png",
                        "fileUri": "https://generativelanguage.googleapis.com/v1beta/files/1",
                    }
                }
            ],
        ),
    ],
)
async def test_a_file_on_gemini(file, parts):
    assert (await sent(GEMINI, [UserMessage([file])]))[0]["parts"] == parts


def with_result(*content):
    return ["Hi", AssistantMessage([ToolCall("1", "f", {})]), ToolResultMessage("1", "f", content)]


async def test_files_that_a_result_cannot_hold_follow_it():
    *_, result, after = await sent(CHAT, with_result(PDF))
    assert (result["content"], [part["type"] for part in after["content"]]) == (
        "(see the files below)",
        ["text", "file"],
    )
    *_, result, after = await sent(GEMINI, with_result(PDF, AUDIO))
    assert result["parts"][0]["functionResponse"]["parts"][0]["inlineData"]["data"] == encoded(PDF)
    assert after["parts"][1]["inlineData"]["data"] == encoded(AUDIO)


@pytest.mark.parametrize("api", [CHAT, RESPONSES, GEMINI])
async def test_a_text_file_goes_as_text(api):
    assert "one two" in str(await sent(api, [UserMessage([FileContent(b"one two", name="a.txt")])]))


@pytest.mark.parametrize(("api", "file"), [(CHAT, VIDEO), (CHAT, PDF_AT), (RESPONSES, AUDIO), (GEMINI, WORD)])
async def test_a_file_that_the_api_lacks_fails_when_new_and_is_a_note_when_old(api, file):
    events, request = await exchange(plain_model(api), context=[UserMessage([file])])
    assert (request, events[-1].error.failure.kind) == (None, "invalid_request")
    assert "left out" in str(await sent(api, [UserMessage([file]), AssistantMessage("Hm"), "And?"]))
