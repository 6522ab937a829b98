"""Histories as applications really leave them: aborted turns, mixed vendors, odd ids, lost and stray results."""

from hypothesis import strategies as st

from anyio_events import (
    AssistantMessage,
    Citation,
    Context,
    FileContent,
    ImageContent,
    Search,
    TextContent,
    ThinkingContent,
    Tool,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)

from .support import APIS

TOOL = Tool("lookup", "Looks something up.", {"type": "object", "properties": {"q": {"type": "string"}}})

PDF = FileContent(b"%PDF-1.7 ...", name='a "b"\n../c.pdf')
AUDIO = FileContent(b"ID3...", "audio/mpeg")
VIDEO = FileContent(b"....ftypmp42", "video/mp4", "clip.mp4")
FILES = [
    *(PDF, AUDIO, VIDEO),
    FileContent(b"a,b\r\n1,2", name="table.csv"),
    FileContent(b"PK\x03\x04", "application/zip"),
    FileContent("https://example.com/a.pdf"),
    FileContent("https://example.com/a.png"),
    FileContent.from_id("s3://bucket/a.pdf", "test", "application/pdf"),
    FileContent.from_id("file-2", "else", "image/png"),
]

_texts = st.sampled_from(["", " \n", "hello", "trailing space ", "naïve 🦉", "half \ud83d"])
_ids = st.sampled_from(["", "a", "call_1", "call_1|fc_1", "abcdefghi", "x" * 100, "has space", "ü:1", "functions.f:0"])
_signatures = st.sampled_from([None, "c2lnbmF0dXJl"])
_user_content = st.lists(_texts | st.just(ImageContent(b"\x89PNG", "image/png")) | st.sampled_from(FILES), max_size=3)
_citations = st.sampled_from(
    [(), (Citation(url="https://example.com", title="A", start=0, end=1), Citation(document=0))]
)
_names = st.sampled_from(["lookup", "lookup", "made up.name", ""])
_blocks = st.one_of(
    st.builds(TextContent, _texts, _signatures, citations=_citations),
    st.builds(ThinkingContent, _texts, _signatures),
    st.builds(ToolCall, _ids, _names, st.sampled_from([{}, {"q": "x"}]), signature=_signatures),
    st.builds(ToolCall, _ids, _names, complete=st.just(False), raw_arguments=st.just('{"q": "cu')),
)


@st.composite
def histories(draw, model):
    """Contexts in which some replies are ``model``'s own."""
    origins = st.just((model.api, model.provider, model.id)) | st.sampled_from([(api, "else", "m") for api in APIS])
    stops = st.sampled_from(["stop", "toolUse", "length", "aborted", "error"])
    messages = []
    for _ in range(draw(st.integers(1, 5))):
        if draw(st.integers(0, 3)):
            messages.append(UserMessage(draw(_user_content)))
        blocks, searches = draw(st.lists(_blocks, max_size=4)), draw(st.sampled_from([(), (Search(("q",)),)]))
        reply = AssistantMessage(blocks, *draw(origins), stop_reason=draw(stops), searches=searches)
        ids = [block.id for block in reply.content if isinstance(block, ToolCall) and draw(st.integers(0, 4))]
        after = [
            ToolResultMessage(id, "lookup", draw(_user_content), draw(st.booleans()))
            for id in ids + draw(st.lists(_ids, max_size=1))
        ]
        after += draw(st.lists(st.just(UserMessage("meanwhile")), max_size=1))
        messages += [reply, *draw(st.permutations(after))]
    # A file that can't be sent is an error in the newest message, and a note in an older one.
    newest = next((each for each in reversed(messages) if each.content or each.role != "assistant"), None)
    if draw(st.booleans()) or (newest and any(isinstance(block, FileContent) for block in newest.content)):
        messages.append(UserMessage("go on"))
    return Context(messages, draw(st.none() | _texts), draw(st.sampled_from([(), (TOOL,)])))
