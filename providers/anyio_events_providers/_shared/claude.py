"""How Claude is asked to think and to keep to a schema, on Anthropic's API and on Bedrock."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal

import attrs
import msgspec

from anyio_events import ReasoningLevel, ThinkingContent, ToolCall
from anyio_events.provider import AssistantTurn, Request, ToolResultsTurn, Turn, UserTurn, encode_json

from .fields import forces_a_call
from .schemas import closed_schema, in_words, is_constrainable, nodes

_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576, "max": 32768}
_SMALLEST_BUDGET = 1024
_ANSWER_TOKENS = 8192
_COMBINATORS = ("anyOf", "oneOf", "allOf")
_NOT_ENFORCED = frozenset(
    """minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength pattern format minItems maxItems
    uniqueItems contains minProperties maxProperties propertyNames discriminator not if then else""".split()  # noqa: SIM905
)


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
    #: Whether the API's own field for an output schema works. If False, the system prompt asks for the schema. False
    #: before Claude 4.5 (but for Opus 4.1), on llama.cpp, which ignores the field, and on Bedrock's Nova and Llama.
    native_output_schema: bool = True
    #: Whether the one-hour cache is accepted. False on Bedrock's Nova, and on its Claudes before 4.5.
    long_cache: bool = True


@attrs.frozen(kw_only=True)
class ThinkingOptions:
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

    def level(self, request: Request) -> ReasoningLevel | None:
        """The level that was asked for in any way, as the model accepts it."""
        asked = self.reasoning or ("high" if self.thinking_budget else None)
        return request.model.nearest_reasoning(asked) if asked else request.reasoning


@attrs.frozen
class Thinking:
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


def plan_thinking(request: Request, turns: Sequence[Turn], quirks: ClaudeQuirks, options: ThinkingOptions) -> Thinking:
    """Ask for the thinking that the caller wants, as far as the rest of the request allows it."""
    level = options.level(request)
    wanted = options.thinking_budget or _BUDGETS.get(level or "", 0)
    max_tokens = request.max_tokens or _model_limit(request) or _ANSWER_TOKENS + wanted
    fields: dict[str, Any] = {}
    betas = []
    thinking: dict[str, Any] = {}
    # A forced call can't follow thinking. The caller's code relies on the call, so the thinking gives way.
    may_think = not (forces_a_call(request.tool_choice) and request.context.tools)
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
        if may_think and _SMALLEST_BUDGET <= budget < max_tokens and not _began_without_thinking(turns, quirks):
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


def _began_without_thinking(turns: Sequence[Turn], quirks: ClaudeQuirks) -> bool:
    """Budget thinking can't start in the middle of a tool loop, such as one that another model began."""
    opening = None
    in_loop = False
    for before, turn in zip([None, *turns], turns, strict=False):
        if isinstance(turn, AssistantTurn):
            in_loop = any(isinstance(part, ToolCall) for part in turn.content)
            if not isinstance(before, ToolResultsTurn):
                opening = turn.content[0]
        elif isinstance(turn, UserTurn) and isinstance(before, AssistantTurn):
            in_loop = False
    signed = isinstance(opening, ThinkingContent) and (opening.signature or quirks.unsigned_thinking)
    return in_loop and not signed


def system_and_schema(request: Request, quirks: ClaudeQuirks) -> tuple[str | None, dict[str, Any] | None]:
    """The system prompt and the output schema. A schema that the API can't enforce is asked for in the prompt."""
    system = request.context.system_prompt
    system = system if system and system.strip() else None
    if request.output_schema is None:
        return system, None
    if quirks.native_output_schema:
        schema = closed_schema(request.output_schema, require_all=False, unsupported=_NOT_ENFORCED)
        if schema is not None and _is_enforced(schema):
            return system, schema
    instruction = in_words(request.output_schema)
    return f"{system}\n\n{instruction}" if system else instruction, None


def _is_enforced(closed: dict[str, Any]) -> bool:
    """Beyond the common limits, Claude refuses a union beside a type, and a schema that refers to itself."""
    if not is_constrainable(closed) or any("anyOf" in node and "type" in node for node in nodes(closed)):
        return False
    named = {
        f"#/{place}/{name}": node for place in ("$defs", "definitions") for name, node in closed.get(place, {}).items()
    }
    uses = {
        name: [node["$ref"] for node in nodes(schema) if "$ref" in node]
        for name, schema in {**named, "#": closed}.items()
    }
    try:
        TopologicalSorter(uses).prepare()
    except CycleError:
        return False
    return True


def tool_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    """A tool's parameters with a plain object at the root. A union there is refused, so it is described instead."""
    plain = {"type": "object", **{name: value for name, value in schema.items() if name not in _COMBINATORS}}
    if unions := {name: schema[name] for name in _COMBINATORS if name in schema}:
        variants = [variant for union in unions.values() for variant in union if isinstance(variant, Mapping)]
        choices: dict[str, dict[bytes, Any]] = {}
        for variant in variants:
            for name, value in variant.get("properties", {}).items():
                choices.setdefault(name, {})[encode_json(value)] = value
        merged = {
            name: {"anyOf": [*each.values()]} if len(each) > 1 else next(iter(each.values()))
            for name, each in choices.items()
        }
        plain["properties"] = {**merged, **schema.get("properties", {})}
        plain["description"] = f"{schema.get('description', '')} {encode_json(unions).decode()}".strip()
    return plain
