"""How Claude is asked to think and to keep to a schema, on Anthropic's API and on Bedrock."""

from collections.abc import Sequence
from typing import Any, Literal

import attrs
import msgspec

from anyio_events import AssistantMessage, Message, ReasoningLevel, Tool
from anyio_events.provider import Request

from .dialects import CLAUDE_OUTPUT, Dialect, fit_output, fit_tool, in_words
from .fields import ask_for_call, forces_a_call, strings

_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576, "max": 32768}
_SMALLEST_BUDGET = 1024
_ANSWER_TOKENS = 8192
_TOOLS = Dialect()
_INLINED_TOOLS = Dialect(inline_references=True)
_LIMITED_OUTPUT = attrs.evolve(CLAUDE_OUTPUT, max_unions=16, max_optional=24)


class ClaudeQuirks(msgspec.Struct, frozen=True, kw_only=True):
    """The quirks that both of Claude's wires read."""

    #: ``budget``: Haiku 4.5, Sonnet 4.5, Opus 4.5 and older, and compatible servers. ``adaptive``: 4.6 onward, Fable
    #: and Mythos, and so the best guess for a Claude that is newer than the catalogue. ``none``: never send the field.
    claude_thinking: Literal["budget", "adaptive", "none"] = "budget"
    #: What ``reasoning="off"`` sends. ``between_tools``: Sonnet 5.5. A model that can't stop thinking (Fable, Mythos,
    #: Opus 5.5 and 5.6, Sonnet 5.6) has no ``off`` in its ``reasoning_levels`` instead.
    claude_thinking_off: Literal["disabled", "between_tools", "omit"] = "disabled"
    #: Whether ``thinking.display`` is accepted. False on GovCloud.
    thinking_display: bool = True
    #: Whether to ask for the beta that lets budget thinking go on between calls. False on Claude 3.7.
    interleaved_thinking: bool = True
    #: Whether signatures are bound to all that precedes them, so that the server must be told to drop stale ones.
    #: True on Fable 5.1 and 5.2, Mythos 5.2, Opus 5.5 and 5.6, Sonnet 5.5 and 5.6, Haiku 5.5, and so the best guess for
    #: a newer Claude. It must be False on 4.x, where the field is refused or would turn thinking on.
    bound_signatures: bool = False
    #: Whether ``thinking.block_binding`` is accepted. False on GovCloud: bound thinking is then not sent back.
    block_binding: bool = True
    #: Whether thinking with no signature goes back. Claude refuses it. True for Kimi, MiniMax, GLM and gpt-oss.
    unsigned_thinking: bool = False
    #: Whether ``temperature`` and its kin are accepted. False on Opus 4.7 onward, all of Claude 5, Fable and Mythos,
    #: and on Bedrock's GPT-5, GPT-6 and Grok.
    temperature: bool = True
    #: Whether ``top_p`` is accepted beside ``temperature``. If not, it gives way. False on Claude 4.1 to 4.6.
    top_p_with_temperature: bool = True
    #: Whether stop sequences are accepted. False on most of Bedrock's models but Claude, Nova and Llama.
    stop: bool = True
    #: Whether a call can be forced. If not, the system prompt asks for it. False on Opus and Sonnet from 5.5, Fable and
    #: Mythos from 5.1, and on Bedrock's Llama, Mistral, Qwen and others.
    forced_tool_choice: bool = True
    #: Whether a tool's ``$ref`` is replaced with what it refers to. True for open models and Nova.
    inline_references: bool = False
    #: Whether an enforced output schema may have at most 16 unions and 24 optional fields. A larger one is asked for
    #: in the system prompt. False from Claude 5.6, on Anthropic's own API.
    schema_limits: bool = True
    #: Whether the API's own field for an output schema works. If False, the system prompt asks for the schema. False
    #: before Claude 4.5 (but for Opus 4.1), on llama.cpp, which ignores the field, and on many of Bedrock's models.
    native_output_schema: bool = True
    #: Whether the one-hour cache is accepted. False on Bedrock's Nova, and on its Claudes before 4.5.
    long_cache: bool = True


@attrs.frozen(kw_only=True)
class ClaudeOptions:
    """The options that both of Claude's wires have."""

    reasoning: ReasoningLevel | None = attrs.field(
        default=None, validator=attrs.validators.in_((None, "off", *_BUDGETS))
    )
    thinking_budget: int | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.ge(_SMALLEST_BUDGET))
    )
    thinking_display: Literal["summarized", "omitted"] = attrs.field(
        default="summarized", validator=attrs.validators.in_(("summarized", "omitted"))
    )
    citations: bool = True
    top_p: float | None = None
    stop_sequences: tuple[str, ...] = attrs.field(default=(), converter=strings)

    def level(self, request: Request) -> ReasoningLevel | None:
        """The level that was asked for in any way, as the model accepts it."""
        asked = self.reasoning or ("high" if self.thinking_budget else None)
        return request.model.nearest_reasoning(asked) if asked else request.reasoning


class Thinking(msgspec.Struct, frozen=True):
    """What a request says about thinking, and what follows from it.

    Attributes:
        max_tokens: The limit on output, thinking included.
        fields: ``thinking`` and ``output_config``, where they are wanted.
        betas: The betas that those need.
        on: Whether thinking is asked for, which rules out sampling settings and a prefilled reply.
        replay: Whether earlier thinking can be sent back.
    """

    max_tokens: int
    fields: dict[str, Any]
    betas: list[str]
    on: bool
    replay: bool


def plan_thinking(request: Request, quirks: ClaudeQuirks, options: ClaudeOptions) -> Thinking:
    """Ask for the thinking that the caller wants, as far as the rest of the request allows it."""
    level = options.level(request)
    wanted = options.thinking_budget or _BUDGETS.get(level or "", 0)
    max_tokens = request.max_tokens or _model_limit(request) or _ANSWER_TOKENS + wanted
    fields: dict[str, Any] = {}
    betas = []
    thinking: dict[str, Any] = {}
    # A forced call can't follow thinking. The caller's code relies on the call, so the thinking gives way.
    may_think = not (forces_a_call(request.tool_choice) and quirks.forced_tool_choice)
    can_bind = quirks.bound_signatures and quirks.block_binding

    if level == "off":
        if quirks.claude_thinking != "none" and quirks.claude_thinking_off != "omit":
            fields["thinking"] = {"type": quirks.claude_thinking_off}
    elif quirks.claude_thinking == "adaptive":
        # Models that bind signatures think by default, so saying so changes nothing, and gives the binding a place.
        if may_think and (level or can_bind):
            thinking = {"type": "adaptive"}
        if level:
            fields["output_config"] = {"effort": "low" if level == "minimal" else level}
    elif quirks.claude_thinking == "budget" and level:
        budget = min(wanted, max_tokens - 1 if options.thinking_budget else max(max_tokens * 3 // 4, _SMALLEST_BUDGET))
        if may_think and _SMALLEST_BUDGET <= budget < max_tokens and not _began_without_thinking(request, quirks):
            thinking = {"type": "enabled", "budget_tokens": budget}
            if quirks.interleaved_thinking and request.context.tools:
                betas.append("interleaved-thinking-2025-05-14")

    if thinking:
        fields["thinking"] = thinking
        if quirks.thinking_display:
            thinking["display"] = options.thinking_display
        if can_bind:
            thinking["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
            betas.append("thinking-binding-controls-2026-08-01")
    return Thinking(
        max_tokens, fields, betas, bool(thinking), not quirks.bound_signatures or "block_binding" in thinking
    )


def _model_limit(request: Request) -> int | None:
    limit, window = request.model.max_tokens, request.model.context_window
    # A limit as large as the window would leave no room for the prompt.
    return window // 4 if limit and window and limit >= window else limit


def _began_without_thinking(request: Request, quirks: ClaudeQuirks) -> bool:
    """Budget thinking can't start in the middle of a tool loop, such as one that another model began."""
    opening = _opening_of_tool_loop(request.context.messages)
    if opening is None:
        return False
    model = request.model
    first = next(part for part in opening.content if part.type != "text" or part.text.strip())
    own = (opening.api, opening.provider, opening.model) == (model.api, model.provider, model.id)
    return not (own and first.type == "thinking" and (first.signature or quirks.unsigned_thinking))


def _opening_of_tool_loop(messages: Sequence[Message]) -> AssistantMessage | None:
    """The first of the unbroken run of replies with calls that ends the history, as it will be sent."""
    opening = None
    answered: set[str] = set()
    for message in reversed(messages):
        if message.role == "toolResult":
            answered.add(message.tool_call_id)
        elif message.role == "user" and opening is not None:
            break
        elif message.role == "assistant":
            # A broken call is sent only with the result that says why it wasn't run.
            explained = answered if message.stop_reason in ("stop", "length", "toolUse") else ()
            if any(part.type == "toolCall" and (part.complete or part.id in explained) for part in message.content):
                opening = message
            elif message.text.strip():
                break
            answered = set()
    return opening


def without_refused_choice(request: Request, quirks: ClaudeQuirks) -> tuple[str | None, str | None]:
    """The choice of tool that can be sent, and the words that ask for a call where it can't be forced."""
    choice = request.tool_choice
    if forces_a_call(choice) and not quirks.forced_tool_choice:
        return None, ask_for_call(choice)
    return choice, None


def system_and_schema(request: Request, quirks: ClaudeQuirks, *more: str | None) -> tuple[str, dict[str, Any] | None]:
    """The system prompt, ending in ``more``, and the output schema. One that can't be enforced is in the prompt."""
    texts, schema = [request.context.system_prompt], None
    if request.output_schema is not None:
        if quirks.native_output_schema:
            schema = fit_output(request.output_schema, _LIMITED_OUTPUT if quirks.schema_limits else CLAUDE_OUTPUT)
        if schema is None:
            texts.append(in_words(request.output_schema))
    return "\n\n".join(text for text in (*texts, *more) if text and text.strip()), schema


def cites_documents(request: Request, options: ClaudeOptions) -> bool:
    """Whether to turn citations on.

    The API refuses them beside an enforced schema. Beside one in the prompt, or a forced call, Claude would write its
    ``<cite>`` markup into the JSON.
    """
    return options.citations and request.output_schema is None and not forces_a_call(request.tool_choice)


def tool_schema(tool: Tool, quirks: ClaudeQuirks) -> dict[str, Any]:
    return fit_tool(tool.parameters, _INLINED_TOOLS if quirks.inline_references else _TOOLS)


class Sampling(msgspec.Struct, frozen=True):
    """The settings for sampling that a request has."""

    temperature: float | None
    top_p: float | None
    stop: list[str]


def sampling(request: Request, options: ClaudeOptions, quirks: ClaudeQuirks, *, thinks: bool) -> Sampling:
    """What can be sent of the caller's settings. An option comes before a setting. Neither API has a seed."""
    stop = list(options.stop_sequences or request.stop) if quirks.stop else []
    if thinks or not quirks.temperature:
        return Sampling(None, None, stop)
    if request.temperature is not None and not quirks.top_p_with_temperature:
        return Sampling(request.temperature, None, stop)
    return Sampling(request.temperature, request.top_p if options.top_p is None else options.top_p, stop)
