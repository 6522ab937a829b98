"""The vendors, as data. Each wire's ``_quirks.py`` says what the quirks mean; the catalogue adds those of models."""

from __future__ import annotations

import os
import re
from collections.abc import Awaitable, Callable
from functools import partial
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

import attrs

from anyio_events import ReplyError
from anyio_events.provider import Outgoing, Vendor

from ._catalogue import load_catalogue

_CHAT = "openai-completions"
_RESPONSES = "openai-responses"
_GEMINI = "google-generative-ai"


def _vendor(name: str, api: str, base_url: str | None, *key_variables: str, **fields: Any) -> Vendor:
    fields.setdefault("key_required", True)
    return Vendor(name, api, base_url, key_variables, models=partial(load_catalogue, name), **fields)


def _local(name: str, port: int, key_variable: str, **quirks: Any) -> Vendor:
    # Chat templates may insist on alternating roles, and a grammar constrains a model without showing it the schema.
    quirks = {"max_tokens_field": "max_tokens", "join_roles": True, "schema_in_prompt": True, **quirks}
    # No catalogue says which levels their models take, and some of these servers refuse all but the middle three.
    quirks["efforts"] = {"minimal": "low", "xhigh": "high", "max": "high"}
    return _vendor(name, _CHAT, f"http://localhost:{port}/v1", key_variable, key_required=False, quirks=quirks)


def _imported_on_use(subpackage: str, function: str) -> Callable[[Outgoing], Awaitable[Outgoing]]:
    async def authorize(outgoing: Outgoing) -> Outgoing:
        authorized: Outgoing = await getattr(import_module(f".{subpackage}", __package__), function)(outgoing)
        return authorized

    return authorize


async def _authorize_azure(outgoing: Outgoing) -> Outgoing:
    """Find the resource's address, and send an Entra token, which is a JWT, as a bearer token."""
    endpoint = outgoing.base_url or os.environ.get("AZURE_OPENAI_ENDPOINT", "").strip()
    if not endpoint:
        raise ReplyError("no address for azure: set AZURE_OPENAI_ENDPOINT, or pass base_url=", "invalid_request")
    url = urlsplit(endpoint)
    if url.path.rstrip("/") in ("", "/openai"):
        url = url._replace(path="/openai/v1")
    outgoing = attrs.evolve(outgoing, base_url=url.geturl())
    if outgoing.key and re.fullmatch(r"eyJ[\w-]+\.[\w-]+\.[\w-]+", outgoing.key):
        return attrs.evolve(outgoing, key=None, headers={"authorization": f"Bearer {outgoing.key}", **outgoing.headers})
    return outgoing


_OPENAI_QUIRKS = {"store": True, "prompt_cache_key": True, "long_cache_form": "retention", "any_schema_root": False}

_ALL = [
    _vendor(
        "anthropic",
        "anthropic-messages",
        "https://api.anthropic.com",
        "ANTHROPIC_API_KEY",
        # A Claude that the catalogue lacks is most likely a newer one, and those refuse a budget.
        quirks={"claude_thinking": "adaptive"},
    ),
    _vendor("openai", _RESPONSES, "https://api.openai.com/v1", "OPENAI_API_KEY", quirks=_OPENAI_QUIRKS),
    _vendor(
        "azure",
        _RESPONSES,
        None,
        "AZURE_OPENAI_API_KEY",
        "AZURE_OPENAI_AD_TOKEN",
        key_header="api-key",
        authorize=_authorize_azure,
        # On Chat Completions, Azure also serves other makers' models, which refuse OpenAI's optional fields.
        quirks={"any_schema_root": False},
    ),
    _vendor("google", _GEMINI, "https://generativelanguage.googleapis.com", "GEMINI_API_KEY", "GOOGLE_API_KEY"),
    _vendor(
        "google-vertex",
        _GEMINI,
        None,
        "GOOGLE_CLOUD_API_KEY",
        key_required=False,
        authorize=_imported_on_use("google", "authorize_vertex"),
        quirks={"server_tool_invocations": False},
    ),
    _vendor(
        "amazon-bedrock",
        "bedrock-converse-stream",
        None,
        "AWS_BEARER_TOKEN_BEDROCK",
        key_required=False,
        authorize=_imported_on_use("bedrock", "authorize"),
    ),
    _vendor(
        "deepseek",
        _CHAT,
        "https://api.deepseek.com",
        "DEEPSEEK_API_KEY",
        quirks={
            "max_tokens_field": "max_tokens",
            "reasoning_form": "deepseek",
            "reasoning_replay": "always",
            "reasoning_with_forced_tool": False,
            "structured_output": "json_object",
            "join_roles": True,
        },
    ),
    _vendor("groq", _CHAT, "https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    _vendor("xai", _RESPONSES, "https://api.x.ai/v1", "XAI_API_KEY", quirks={"session_header": "x-grok-conv-id"}),
    _vendor(
        "openrouter",
        _CHAT,
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        quirks={"max_tokens_field": "max_tokens", "reasoning_form": "openrouter", "session_header": "x-session-id"},
    ),
    _vendor(
        "mistral",
        _CHAT,
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        quirks={
            "max_tokens_field": "max_tokens",
            "seed_field": "random_seed",
            "stream_usage": False,
            "call_ids": "[a-zA-Z0-9]{9}",
            "join_roles": True,
            "strict_roles": True,
            "session_header": "x-affinity",
        },
    ),
    _vendor("cerebras", _CHAT, "https://api.cerebras.ai/v1", "CEREBRAS_API_KEY", silent_overflow=True),
    _vendor(
        "zai",
        _CHAT,
        "https://api.z.ai/api/paas/v4",
        "ZAI_API_KEY",
        quirks={
            "max_tokens_field": "max_tokens",
            "reasoning_form": "zai",
            "reasoning_effort": False,
            "tool_stream": True,
            "structured_output": "json_object",
        },
    ),
    _vendor(
        "together",
        _CHAT,
        "https://api.together.ai/v1",
        "TOGETHER_API_KEY",
        quirks={
            "max_tokens_field": "max_tokens",
            "reasoning_form": "together",
            "reasoning_effort": False,
            "strict_schema": False,
            "schema_in_prompt": True,
        },
    ),
    _vendor(
        "fireworks",
        _CHAT,
        "https://api.fireworks.ai/inference/v1",
        "FIREWORKS_API_KEY",
        quirks={"max_tokens_field": "max_tokens", "schema_in_prompt": True, "session_header": "x-session-affinity"},
    ),
    _vendor(
        "huggingface", _CHAT, "https://router.huggingface.co/v1", "HF_TOKEN", quirks={"max_tokens_field": "max_tokens"}
    ),
    _local("ollama", 11434, "OLLAMA_API_KEY", strict_schema=False),
    _local(
        "llamacpp",
        8080,
        "LLAMA_API_KEY",
        reasoning_form="template",
        chat_response_format=True,
        reports_length=False,
        native_output_schema=False,
    ),
    _local("vllm", 8000, "VLLM_API_KEY", reasoning_form="template"),
    _local("lmstudio", 1234, "LM_API_TOKEN"),
]

VENDORS = {vendor.name: vendor for vendor in _ALL}
