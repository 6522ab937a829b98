"""How a model differs from the plain generateContent API."""

from typing import Literal

import msgspec


class Quirks(msgspec.Struct, frozen=True, kw_only=True):
    """The names that this wire reads from ``Model.quirks``. The defaults suit Gemini 3 and later."""

    #: How thinking is asked for: ``thinkingLevel``, or on Gemini 2.5 ``thinkingBudget``.
    gemini_thinking: Literal["level", "budget"] = "level"
    #: The budget that ``high`` stands for, which is the largest that the model takes. 32768 on Gemini 2.5 Pro.
    largest_thinking_budget: int = 24576
    #: The budget that ``off`` stands for. 128 where 0 is refused: ``gemini-2.5-flash`` on the Gemini API.
    smallest_thinking_budget: int = 0
    #: Whether calls and their results carry ids. False before Gemini 3.
    send_call_ids: bool = True
    #: Whether a turn's first call must be signed. If it isn't, it gets Google's placeholder. False before Gemini 3.
    signed_calls: bool = True
    #: Whether a tool result can hold images and PDFs. If not, they follow the results. False before Gemini 3.
    result_images: bool = True
    #: Whether an output schema is accepted beside tools. If not, the system prompt asks for it. False before Gemini 3.
    schema_with_tools: bool = True
    #: Whether ``includeServerSideToolInvocations`` is sent where Google's tools are mixed with the caller's. The
    #: Gemini API needs it from Gemini 3, and Vertex doesn't know it.
    server_tool_invocations: bool = True
    #: Whether a search can leave out domains. True on Vertex.
    search_exclusions: bool = False
    #: What counts as one search in the usage: each query, or before Gemini 3 each prompt that searched.
    search_charge: Literal["query", "prompt"] = "query"
