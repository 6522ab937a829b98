"""Histories as applications really leave them: aborted turns, mixed vendors, odd ids, lost and stray results."""

from hypothesis import strategies as st

from anyio_events import (
    AssistantMessage,
    Context,
    ImageContent,
    TextContent,
    ThinkingContent,
    Tool,
    ToolCall,
    ToolResultMessage,
    UserMessage,
)

from .support import APIS

TOOL = Tool("lookup", "Looks something up.", {"type": "object", "properties": {"q": {"type": "string"}}})

_texts = st.sampled_from(["", " \n", "hello", "trailing space ", "naïve 🦉", "half \ud83d"])
_ids = st.sampled_from(["", "a", "call_1", "call_1|fc_1", "abcdefghi", "x" * 100, "has space", "ü:1", "functions.f:0"])
_signatures = st.sampled_from([None, "c2lnbmF0dXJl"])
_user_content = st.lists(_texts | st.just(ImageContent(b"\x89PNG", "image/png")), max_size=3)
_names = st.sampled_from(["lookup", "lookup", "made up.name", ""])
_blocks = st.one_of(
    st.builds(TextContent, _texts, _signatures),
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
        reply = AssistantMessage(draw(st.lists(_blocks, max_size=4)), *draw(origins), stop_reason=draw(stops))
        ids = [block.id for block in reply.content if isinstance(block, ToolCall) and draw(st.integers(0, 4))]
        after = [
            ToolResultMessage(id, "lookup", draw(_user_content), draw(st.booleans()))
            for id in ids + draw(st.lists(_ids, max_size=1))
        ]
        after += draw(st.lists(st.just(UserMessage("meanwhile")), max_size=1))
        messages += [reply, *draw(st.permutations(after))]
    if draw(st.booleans()):
        messages.append(UserMessage("go on"))
    return Context(messages, draw(st.none() | _texts), draw(st.sampled_from([(), (TOOL,)])))
