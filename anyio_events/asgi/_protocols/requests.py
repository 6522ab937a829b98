"""What a front end can ask for, in any protocol, and the checks that the protocols share.

All of it is a stranger's input. Every fault in it is a ``ValueError`` whose text may be sent back.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import attrs
import msgspec

from ...agent import Answer, Approve, Decision, Deny, ToolAwaitingEvent, ToolResult
from ...llm import FileContent, TextContent, Tool, ToolCall, UserContent, UserMessage, payload_parser

MAX_ID = 1000
Id = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_ID)]
FileName = Annotated[str, msgspec.Meta(max_length=MAX_ID)]

_MAX_PARTS = 1000
_MAX_VALUES = 1_000_000  # A body of tiny values takes dozens of times its size in memory.
_MIME_TYPE = re.compile(r"[\w.+-]{1,127}/[\w.+-]{1,127}", re.ASCII)
_APPROVAL_ID = re.compile(r"([0-9]{1,18})-(.+)", re.DOTALL)

_parse = payload_parser(object)


@attrs.frozen
class ChatRequest:
    """What a front end asks for.

    Attributes:
        chat: The chat's id, as the client chose it.
        message: The user's newest message, if the request ends with one.
        message_id: The client's id of that message, or of the one whose answer is to be regenerated.
        replaces: The id of an earlier message, of which ``message`` is an edit.
        regenerate: Whether the user asked for another answer to ``message_id``, or with None to the last message.
        decisions: Approvals, denials, and results of tools that the browser ran. They may be stale or made up, so
            use :meth:`decisions_for`.
        asked_at: By a call's id, the ``asked_at`` of the approval that the client answered.
        run_id: AG-UI's id of this request.
        tools: The tools that an AG-UI client offers to run.
    """

    chat: str
    message: UserMessage | None = None
    message_id: str | None = None
    replaces: str | None = None
    regenerate: bool = False
    decisions: tuple[Decision, ...] = ()
    asked_at: Mapping[str, int] = attrs.field(factory=dict, hash=False)
    run_id: str | None = None
    tools: tuple[Tool, ...] = ()

    def __attrs_post_init__(self) -> None:
        if not (self.message or self.regenerate or self.decisions):
            raise ValueError("the request has neither a new message from the user nor a decision about a tool call")

    def decisions_for(self, awaiting: Iterable[ToolCall | ToolAwaitingEvent]) -> list[Decision]:
        """The decisions that are about the calls in ``awaiting``, at most one for each."""
        offered = {decision.call_id: decision for decision in self.decisions}
        chosen = []
        for call in awaiting:
            decision = offered.get(call.id if isinstance(call, ToolCall) else call.tool_call_id)
            if decision is not None and (isinstance(call, ToolCall) or self._fits(decision, call)):
                chosen.append(decision)
        return chosen

    @property
    def answered(self) -> list[str]:
        """The ids of the calls whose results the client sent."""
        return [decision.call_id for decision in self.decisions if isinstance(decision, Answer)]

    def _fits(self, decision: Decision, call: ToolAwaitingEvent) -> bool:
        if self.asked_at.get(call.tool_call_id, call.asked_at) != call.asked_at:
            return False
        return isinstance(decision, Deny | (Approve if call.needs == "approval" else Answer))


def approval_id(awaiting: Mapping[str, Any]) -> str:
    """Some models reuse a call's id in later turns. With the time in it, an old approval can't approve a new call."""
    return f"{awaiting['askedAt']}-{awaiting['toolCallId']}"


def read_approval_id(text: str) -> tuple[str, int]:
    """The call's id, and when it was asked. An id that we never gave out matches no call."""
    match = _APPROVAL_ID.fullmatch(text)
    return (match[2], int(match[1])) if match else (text, -1)


def read_json(body: bytes) -> dict[str, Any]:
    if len(body) > _MAX_VALUES and sum(map(body.count, (b",", b"{", b"["))) > _MAX_VALUES:
        raise ValueError(f"the body has more than {_MAX_VALUES:,} commas and brackets; send only the newest message")
    try:
        data = _parse(body)
    except ValueError as error:
        raise ValueError(f"the body is not valid JSON: {error}") from None
    if not isinstance(data, dict):
        raise ValueError("the body must be a JSON object")
    return data


def shaped[T](data: object, shape: type[T], what: str) -> T:
    try:
        return msgspec.convert(data, shape)
    except msgspec.ValidationError as error:
        raise ValueError(f"{what} is malformed: {str(error)[:300]}") from None


def user_message(content: Sequence[UserContent]) -> UserMessage:
    if len(content) > _MAX_PARTS:
        raise ValueError(f"a message may have at most {_MAX_PARTS} parts")
    kept = [block for block in content if not isinstance(block, TextContent) or block.text.strip()]
    if not kept:
        raise ValueError("the message is empty")
    return UserMessage(kept)


def upload(data: str, mime_type: str | None, name: str | None) -> FileContent:
    """A file from its bytes in base64, which is the only way in which a browser can give one.

    A path would read the server's disk. A vendor's file id, or a URL, which for some vendors is one, would read
    another user's file, or have a model's server fetch from its own network.
    """
    mime_type = (mime_type or "").partition(";")[0].strip().lower()
    if mime_type and not _MIME_TYPE.fullmatch(mime_type):
        raise ValueError("a file's type must be a MIME type, such as application/pdf")
    try:
        file = FileContent.from_base64(data, mime_type or None, name)
    except ValueError:
        raise ValueError("a file's data is not valid base64") from None
    if not file.size:
        raise ValueError("a file is empty")
    return file


def upload_from_url(url: str, mime_type: str | None, name: str | None) -> FileContent:
    head, _, data = url.partition(",")
    if not (head.startswith("data:") and head.endswith(";base64")):
        raise ValueError("a file must be sent whole, as a data: URL in base64; links and file ids are not taken")
    return upload(data, mime_type or head.removeprefix("data:"), name)


def answer(call_id: str, output: object, error: str | None) -> Answer:
    return Answer(call_id, output if error is None else ToolResult(error or "The tool failed.", is_error=True))
