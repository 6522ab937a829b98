"""Builds a streamGenerateContent request."""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlsplit

from anyio_events import Model, Tool
from anyio_events.provider import Request, WireRequest

from .._shared.dialects import Dialect, fit_output, fit_tool, in_words
from .._shared.fields import forces_a_call, given
from .._shared.quirks import read_quirks
from .._shared.search import chooses_search, refuse_options
from ._contents import build_contents
from ._options import GoogleOptions
from ._quirks import Quirks

# 512 is the least that every model with a budget takes.
_BUDGETS = {"off": 0, "minimal": 512, "low": 2048, "medium": 8192}
# Every model with levels takes low, medium and high. Only the catalogue knows which take more.
_SAFE_LEVELS = {"off": "low", "minimal": "low", "xhigh": "high", "max": "high"}
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_DIALECT = Dialect(
    described=frozenset({"discriminator", "examples", "exclusiveMinimum", "exclusiveMaximum"}),
    const=False,
    lone_references=True,
)


def build_request(request: Request) -> WireRequest:
    quirks = read_quirks(request.model, Quirks)
    options: GoogleOptions = request.options or GoogleOptions()
    googles_tools = [*_search(request, quirks), *options.server_tools]
    functions = [] if chooses_search(request) else request.declarations(_declarations)
    tools = [{"functionDeclarations": functions}, *googles_tools] if functions else googles_tools
    config = given(
        maxOutputTokens=request.max_tokens,
        temperature=request.temperature,
        topP=request.top_p if options.top_p is None else options.top_p,
        topK=options.top_k,
        seed=request.seed if options.seed is None else options.seed,
        stopSequences=list(options.stop_sequences or request.stop),
        thinkingConfig=_thinking(request, options, quirks),
    )
    system = [request.context.system_prompt or ""]
    if chooses_search(request):  # Gemini can't be made to search
        system.append("Search the web before you answer.")
    if (schema := request.output_schema) is not None:
        # Every Gemini refuses a forced call beside a JSON reply.
        if not tools or (quirks.schema_with_tools and not forces_a_call(request.tool_choice)):
            config |= {"responseMimeType": "application/json", "responseJsonSchema": fit_output(schema, _DIALECT)}
        else:
            system.append(in_words(schema))
    body = given(
        contents=build_contents(request, quirks),
        systemInstruction=given(parts=[{"text": text} for text in system if text.strip()]),
        tools=tools,
        toolConfig=_tool_config(request, bool(googles_tools), quirks) if functions else None,
        generationConfig=config,
        safetySettings=[{"category": harm, "threshold": limit} for harm, limit in options.safety_settings.items()],
        cachedContent=options.cached_content,
    )
    return WireRequest(_path(request.model), body)


def _path(model: Model) -> str:
    has_version = re.search(r"/v[0-9]+(?:(?:alpha|beta)[0-9]*)?/*$", urlsplit(model.base_url or "").path)
    collection = "tunedModels/" if model.id.startswith("tunedModels/") else "models/"
    name = collection + quote(model.id.removeprefix(collection), safe="")
    # Only v1beta has the "-latest" aliases and the previews.
    return f"{'' if has_version else '/v1beta'}/{name}:streamGenerateContent?alt=sse"


def _thinking(request: Request, options: GoogleOptions, quirks: Quirks) -> dict[str, Any]:
    level, budget = options.thinking_level, options.thinking_budget
    if (asked := request.reasoning) and level is None and budget is None:
        if quirks.gemini_thinking == "budget":
            budget = max(_BUDGETS.get(asked, quirks.largest_thinking_budget), quirks.smallest_thinking_budget)
            if request.max_tokens:  # thinking counts against the limit, so leave room for an answer
                budget = min(budget, max(request.max_tokens * 3 // 4, _BUDGETS["minimal"]))
        elif request.model.reasoning_levels is None:
            level = _SAFE_LEVELS.get(asked, asked)
        elif asked == "off":
            budget = 0
        else:
            level = asked
    include = options.include_thoughts
    off = request.reasoning == "off" and options.thinking_budget is None
    if include is None and (level or (budget and not off)):
        include = True
    return given(thinkingLevel=level and level.upper(), thinkingBudget=budget, includeThoughts=include)


def _declarations(tools: Sequence[Tool]) -> list[dict[str, Any]]:
    return [
        {
            "name": tool.name,
            "description": tool.description,
            "parametersJsonSchema": fit_tool(tool.parameters, _DIALECT),
        }
        for tool in tools
    ]


def _search(request: Request, quirks: Quirks) -> list[Mapping[str, Any]]:
    search = request.web_search
    if search is None or request.tool_choice == "none":  # the choice that Gemini takes is only among functions
        return []
    refuse_options(
        request, search, "max_uses", "allowed_domains", *([] if quirks.search_exclusions else ["blocked_domains"])
    )
    return [{"googleSearch": given(excludeDomains=list(search.blocked_domains))}]


def _tool_config(request: Request, with_googles_tools: bool, quirks: Quirks) -> dict[str, Any]:
    config: dict[str, Any] = {}
    if choice := request.tool_choice:
        config["functionCallingConfig"] = (
            {"mode": _MODES[choice]} if choice in _MODES else {"mode": "ANY", "allowedFunctionNames": [choice]}
        )
    if with_googles_tools and quirks.server_tool_invocations:
        config["includeServerSideToolInvocations"] = True
    return config
