"""What a provider is asked to do."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import attrs

from ._attachments import FileRule
from ._context import Context, without_system_messages
from ._history import Repair, RepairRules, Turn
from ._models import Model, ReasoningLevel
from ._reuse import HistoryPart, written_history, written_tools
from ._tools import Tool, WebSearch

_CALL_IDS = r"[a-zA-Z0-9_-]{1,64}"

CacheRetention = Literal["none", "short", "long"]


@attrs.frozen
class Request:
    """One request for a reply, in no vendor's terms. It holds no credentials.

    Attributes:
        model: The model, with its vendor's quirks and its catalogue entry merged in.
        context: What the caller gave, with any system messages applied. Send :meth:`history`, not its messages.
        max_tokens: The caller's limit on output.
        temperature: The caller's temperature.
        tool_choice: ``auto``, ``none``, ``required``, or the name of a tool in the context.
        reasoning: A level that the model accepts, or None to leave it to the vendor.
        cache_retention: How long the vendor should cache the prompt.
        session_id: What ties requests together, for the vendor's cache.
        output_schema: The JSON Schema that the reply's text must follow.
        options: The wire's own options, or None.
        stop: Texts at which the model should stop writing.
        top_p: The caller's nucleus sampling.
        seed: The caller's seed for sampling.
    """

    model: Model
    context: Context = attrs.field(converter=without_system_messages)
    max_tokens: int | None = None
    temperature: float | None = None
    tool_choice: str | None = None
    reasoning: ReasoningLevel | None = None
    cache_retention: CacheRetention = "short"
    session_id: str | None = None
    output_schema: Mapping[str, Any] | None = None
    options: Any = None
    stop: tuple[str, ...] = ()
    top_p: float | None = None
    seed: int | None = None

    @property
    def tools(self) -> list[Tool]:
        """The tools that the caller runs."""
        return [tool for tool in self.context.tools if not isinstance(tool, WebSearch)]

    @property
    def web_search(self) -> WebSearch | None:
        """The vendor's search, if the caller asked for it."""
        return next((tool for tool in self.context.tools if isinstance(tool, WebSearch)), None)

    def turns(self, call_ids: str = _CALL_IDS, files: Sequence[FileRule] = ()) -> list[Turn]:
        """The history, repaired so that this model accepts it. The context is unchanged.

        - Each :class:`AssistantTurn` with calls is followed by one :class:`ToolResultsTurn`, in the order of the calls.
        - No turn is empty, and text is blank only where it carries the model's own signature.
        - Thinking, signatures, replay data, citations and server items are there only if this very model made them.
        - Call ids are unique, and match the pattern ``call_ids``, which must allow nine letters and digits.
        - A :class:`FileContent` is there only if one of ``files`` allows it and the model takes it. An image's bytes
          are always an :class:`ImageContent`, other text files are text, and the rest are notes.

        Two user turns, or two assistant turns, may follow each other, and either may be first.

        Raises:
            ReplyError: The user's newest message has a file that can't be sent, or more than fit in a request.
        """
        rules = RepairRules.of(self.context, self.model, call_ids, files)
        return Repair(rules).turns(self.context.messages, ends_history=True)

    def history[*Args](
        self,
        write: Callable[[HistoryPart, *Args], list[Any]],
        *args: *Args,
        call_ids: str = _CALL_IDS,
        files: Sequence[FileRule] = (),
    ) -> list[Any]:
        """The :meth:`turns` as items of the API's JSON, reusing what was written for earlier requests.

        ``write(part, *args)`` turns a :class:`HistoryPart` into a list. It must depend on nothing but its arguments,
        and must give the same items wherever the history is cut. It is cut only between the user's turn, or results,
        and a reply with text or a call, and never between a server item and the user's next turn.

        The last part is always written afresh. It has at least the last two runs of turns that aren't the model's, so
        cache marks go there. The first item of the result may be opaque, and stands for all the older items.
        """
        rules = RepairRules.of(self.context, self.model, call_ids, files)
        return written_history(self.context.messages, rules, write, args)

    def declarations[*Args](self, write: Callable[[Sequence[Tool], *Args], list[Any]], *args: *Args) -> list[Any]:
        """``write(self.tools, *args)``, reused as in :meth:`history`. Only the last item is a dict, for you to mark."""
        return written_tools(self.tools, write, args)
