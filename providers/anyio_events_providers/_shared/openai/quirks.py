"""The quirks that mean the same on both of OpenAI's APIs."""

from typing import Literal

import msgspec

SearchForm = Literal["openai", "xai", "openrouter"]


class CommonQuirks(msgspec.Struct, frozen=True, kw_only=True):
    """Each wire's ``Quirks`` adds to these. A field that is switched off is never sent."""

    #: The role of the system prompt. Only OpenAI's reasoning models should get ``developer``.
    system_role: Literal["system", "developer"] = "system"
    #: The call ids that it takes, as a pattern. Others are mapped. Mistral: ``[a-zA-Z0-9]{9}``.
    call_ids: str = "[a-zA-Z0-9_-]{1,40}"
    #: Whether it takes ``temperature``. False for the o-series, GPT-5, and OpenAI's other models that always reason.
    temperature: bool = True
    #: False where ``temperature`` is taken only with reasoning off: GPT-5.1 and later.
    temperature_with_reasoning: bool = True
    #: Whether it takes ``top_p``, which is also left out wherever ``temperature`` would be.
    top_p: bool = True
    #: False where ``top_p`` is refused beside ``temperature``, which then goes alone: Claude.
    top_p_with_temperature: bool = True
    #: Whether it takes ``tool_choice``. If not, ``none`` is honoured by leaving the tools out.
    tool_choice: bool = True

    #: Whether references in a tool's schema are replaced with what they refer to. gpt-oss, GLM, MiniMax, DeepSeek,
    #: Qwen and Llama don't see ``$defs``.
    inline_references: bool = False
    #: False where a forced call is refused (Claude 5.5 and later, through any host). The prompt then asks for it.
    forced_tool_choice: bool = True
    #: False where a ``tool_choice`` that names a tool is ignored (llama.cpp). That tool alone is then required.
    named_tool_choice: bool = True

    #: Whether it takes a level of effort. False for models that always reason alike (Grok 4), or only have a switch.
    reasoning_effort: bool = True
    #: Its own words for our levels, where they differ. ``off`` is ``none`` unless given. Qwen 3 on Groq: ``default``.
    efforts: dict[str, str] = {}

    #: How a schema is asked for. ``json_object`` (DeepSeek, Z.ai, Llama on Groq) and ``prompt`` show it in the prompt.
    structured_output: Literal["json_schema", "json_object", "prompt"] = "json_schema"
    #: Whose rules a strict schema must keep to. With ``claude``, one that is past its limits goes in the prompt.
    output_dialect: Literal["openai", "claude"] = "openai"
    #: Whether ``strict`` is sent with a schema.
    strict_schema: bool = True
    #: False where a schema's root must be an object (OpenAI). Other schemas then go in the prompt.
    any_schema_root: bool = True
    #: False where a format is refused beside tools, or keeps the model from calling them: Groq, Cerebras and vLLM.
    #: The prompt then asks for the schema.
    schema_with_tools: bool = True
    #: Show the schema in the prompt as well, for servers that only turn it into a grammar.
    schema_in_prompt: bool = False

    #: Whose form ``WebSearch`` is sent in, or None to refuse it. Only OpenRouter's works on Chat Completions.
    web_search: SearchForm | None = None

    #: Whether ``store`` is sent, to say that the vendor shouldn't keep the reply.
    store: bool = False
    #: Whether ``session_id`` is sent as ``prompt_cache_key``.
    prompt_cache_key: bool = False
    #: The header for ``session_id``, with which the vendor routes a request to the machine that has its cache.
    session_header: str | None = None
    #: How a long-lived cache is asked for: ``prompt_cache_retention``, or from GPT-5.6 ``prompt_cache_options.ttl``.
    long_cache_form: Literal["retention", "ttl"] | None = None
