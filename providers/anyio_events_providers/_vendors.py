"""The vendors, as data. Each wire's ``_quirks.py`` says what the quirks mean; the catalogue adds those of models.

The variables are those that each vendor's own SDK reads, in its order. Where a key names a gateway, so does an address,
and to obey one without the other would send the gateway's key to the vendor.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from importlib import import_module
from typing import Any

from anyio_events.provider import Outgoing, Vendor

from ._addresses import (
    GEMINI_ADDRESS,
    GEMINI_KEYS,
    authorize_azure,
    authorize_foundry,
    authorize_gemini,
    ending_in,
    foundry_address,
    ollama_address,
)
from ._catalogue import load_catalogue
from ._errors import by_status, classify_cerebras, classify_zai

_CLAUDE = "anthropic-messages"
_CHAT = "openai-completions"
_RESPONSES = "openai-responses"
_GEMINI = "google-generative-ai"

_MIB = 1024 * 1024
_DOCUMENTS = ("application/*", "text/*")
_ALL_MEDIA = (*_DOCUMENTS, "audio/*", "video/*")
# What a vendor's models take as files, as far as the wire can carry it, and the size of the largest. Where the stated
# limit is on the request, a file may be three quarters of that, since it is sent in base64. None is unknown. Vendors
# that aren't here take only images and text.
_FILES: dict[str, tuple[tuple[str, ...] | None, int | None]] = {
    "anthropic": (_DOCUMENTS, 32 * _MIB * 3 // 4),
    "anthropic-vertex": (_DOCUMENTS, 30_000_000 * 3 // 4),
    "anthropic-foundry": (_DOCUMENTS, 32 * _MIB * 3 // 4),
    "openai": (None, 50 * _MIB),
    "azure": (None, 50 * _MIB),
    "xai": (_DOCUMENTS, 48 * _MIB),
    "google": (_ALL_MEDIA, 100 * _MIB * 3 // 4),
    "google-vertex": (_ALL_MEDIA, 500 * _MIB * 3 // 4),
    "amazon-bedrock": (None, 25 * _MIB),
    "openrouter": (None, None),
    "mistral": (("application/pdf",), 50 * _MIB),
    # What these take depends on the model that was loaded.
    "llamacpp": (("audio/*",), None),
    "vllm": (("audio/*", "video/*"), None),
}


def _vendor(name: str, api: str, base_url: str | None, *key_variables: str, **fields: Any) -> Vendor:
    fields.setdefault("key_required", True)
    if api == _CHAT:  # Some of these also speak Responses, but without OpenAI's own tools.
        fields["quirks"] = {"web_search": None, "custom_tools": False, **fields.get("quirks", {})}
    fields["files"], fields["max_file_bytes"] = _FILES.get(name, ((), None))
    return Vendor(name, api, base_url, key_variables, models=partial(load_catalogue, name), **fields)


def _local(name: str, port: int, key_variable: str, quirks: dict[str, Any], **fields: Any) -> Vendor:
    # Chat templates may insist on alternating roles, and a grammar constrains a model without showing it the schema.
    quirks = {**_OPEN_MODELS, "max_tokens_field": "max_tokens", "join_roles": True, "schema_in_prompt": True, **quirks}
    # No catalogue says which levels their models take, and some of these servers refuse all but the middle three.
    quirks["efforts"] = {"minimal": "low", "xhigh": "high", "max": "high"}
    quirks["claude_web_search"] = False
    return _vendor(
        name, _CHAT, f"http://localhost:{port}/v1", key_variable, key_required=False, quirks=quirks, **fields
    )


def _sdk_variables(prefix: str, path: str) -> dict[str, Any]:
    """The variables of the SDKs that are generated alike. Their address leaves out ``path``."""
    return {
        "base_url_variables": (f"{prefix}_BASE_URL",),
        "read_base_url": ending_in(path),
        "custom_headers_variable": f"{prefix}_CUSTOM_HEADERS",
    }


def _imported_on_use(subpackage: str, function: str) -> Callable[[Outgoing], Awaitable[Outgoing]]:
    async def authorize(outgoing: Outgoing) -> Outgoing:
        authorized: Outgoing = await getattr(import_module(f".{subpackage}", __package__), function)(outgoing)
        return authorized

    return authorize


# An id that the catalogue can't trace, such as a deployment's or a gateway's alias, most likely stands for a recent
# Claude, and those refuse a budget and a forced call.
_NEWER_CLAUDE = {"claude_thinking": "adaptive", "forced_tool_choice": False}
# The chat templates of open models don't show them a schema's definitions.
_OPEN_MODELS = {"inline_references": True}
_GOOGLE_GAVE_UP = by_status(499, "server")
_OPENAI_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}

_ALL = [
    _vendor(
        "anthropic",
        _CLAUDE,
        "https://api.anthropic.com",
        "ANTHROPIC_API_KEY",
        token_variables=("ANTHROPIC_AUTH_TOKEN",),
        base_url_variables=("ANTHROPIC_BASE_URL",),
        custom_headers_variable="ANTHROPIC_CUSTOM_HEADERS",
        quirks=_NEWER_CLAUDE,
    ),
    _vendor(
        "anthropic-vertex",
        _CLAUDE,
        None,
        key_required=False,
        key_header="authorization",
        base_url_variables=("ANTHROPIC_VERTEX_BASE_URL",),
        custom_headers_variable="ANTHROPIC_CUSTOM_HEADERS",
        authorize=_imported_on_use("google._vertex", "authorize_claude"),
        classify=_GOOGLE_GAVE_UP,
        quirks={**_NEWER_CLAUDE, "model_in_path": True, "file_urls": False, "max_image_bytes": 5 * _MIB * 3 // 4},
    ),
    _vendor(
        "anthropic-foundry",
        _CLAUDE,
        None,
        "ANTHROPIC_FOUNDRY_API_KEY",
        base_url_variables=("ANTHROPIC_FOUNDRY_BASE_URL", "ANTHROPIC_FOUNDRY_RESOURCE"),
        read_base_url=foundry_address,
        custom_headers_variable="ANTHROPIC_CUSTOM_HEADERS",
        authorize=authorize_foundry,
        quirks=_NEWER_CLAUDE,
    ),
    _vendor(
        "openai",
        _RESPONSES,
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        base_url_variables=("OPENAI_BASE_URL",),
        header_variables=_OPENAI_HEADERS,
        custom_headers_variable="OPENAI_CUSTOM_HEADERS",
        quirks={"any_schema_root": False, "store": True, "prompt_cache_key": True, "long_cache_form": "retention"},
    ),
    _vendor(
        "azure",
        _RESPONSES,
        None,
        "AZURE_OPENAI_AD_TOKEN",
        "AZURE_OPENAI_API_KEY",
        key_header="api-key",
        base_url_variables=("AZURE_OPENAI_ENDPOINT",),
        header_variables=_OPENAI_HEADERS,
        custom_headers_variable="OPENAI_CUSTOM_HEADERS",
        authorize=authorize_azure,
        # On Chat Completions, Azure also serves other makers' models, which refuse OpenAI's optional fields.
        quirks={"any_schema_root": False},
    ),
    _vendor(
        "google",
        _GEMINI,
        GEMINI_ADDRESS,
        *GEMINI_KEYS,
        base_url_variables=("GOOGLE_GEMINI_BASE_URL",),
        authorize=authorize_gemini,
        classify=_GOOGLE_GAVE_UP,
    ),
    _vendor(
        "google-vertex",
        _GEMINI,
        None,
        "GOOGLE_CLOUD_API_KEY",
        key_required=False,
        base_url_variables=("GOOGLE_VERTEX_BASE_URL",),
        authorize=_imported_on_use("google._vertex", "authorize_vertex"),
        classify=_GOOGLE_GAVE_UP,
        quirks={"server_tool_invocations": False, "search_exclusions": True},
    ),
    _vendor(
        "amazon-bedrock",
        "bedrock-converse-stream",
        None,
        "AWS_BEARER_TOKEN_BEDROCK",
        key_required=False,
        # Its address also depends on the region and the profile, so ``authorize`` reads all its variables.
        authorize=_imported_on_use("bedrock", "authorize"),
        classify=by_status(424, "server"),  # The model behind it failed.
    ),
    _vendor(
        "deepseek",
        _CHAT,
        "https://api.deepseek.com",
        "DEEPSEEK_API_KEY",
        quirks={
            **_OPEN_MODELS,
            "max_tokens_field": "max_tokens",
            "seed": False,
            "reasoning_form": "deepseek",
            "reasoning_replay": "always",
            "reasoning_with_forced_tool": False,
            "structured_output": "json_object",
            "join_roles": True,
        },
    ),
    _vendor(
        "groq",
        _CHAT,
        "https://api.groq.com/openai/v1",
        "GROQ_API_KEY",
        **_sdk_variables("GROQ", "/openai/v1"),
        classify=by_status(498, "overloaded"),  # Its flex tier is full.
        quirks={**_OPEN_MODELS, "schema_with_tools": False},
    ),
    _vendor(
        "xai",
        _RESPONSES,
        "https://api.x.ai/v1",
        "XAI_API_KEY",
        quirks={
            "session_header": "x-grok-conv-id",
            "encrypted_reasoning": True,
            "web_search": "xai",
            "custom_tools": False,
        },
    ),
    _vendor(
        "openrouter",
        _CHAT,
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        header_variables={
            "http-referer": "OPENROUTER_HTTP_REFERER",
            "x-openrouter-title": "OPENROUTER_X_OPEN_ROUTER_TITLE",
            "x-openrouter-categories": "OPENROUTER_X_OPEN_ROUTER_CATEGORIES",
        },
        quirks={
            **_OPEN_MODELS,  # The catalogue turns this off for the models that don't need it.
            "max_tokens_field": "max_tokens",
            "reasoning_form": "openrouter",
            "session_header": "x-session-id",
            "web_search": "openrouter",
            "file_form": "openrouter",
        },
    ),
    _vendor(
        "mistral",
        _CHAT,
        "https://api.mistral.ai/v1",
        "MISTRAL_API_KEY",
        quirks={
            "max_tokens_field": "max_tokens",
            "file_form": "mistral",
            "seed_field": "random_seed",
            "stream_usage": False,
            "call_ids": "[a-zA-Z0-9]{9}",
            "join_roles": True,
            "strict_roles": True,
            "session_header": "x-affinity",
        },
    ),
    _vendor(
        "cerebras",
        _CHAT,
        "https://api.cerebras.ai/v1",
        "CEREBRAS_API_KEY",
        **_sdk_variables("CEREBRAS", "/v1"),
        quirks={**_OPEN_MODELS, "schema_with_tools": False},
        classify=classify_cerebras,
    ),
    _vendor(
        "zai",
        _CHAT,
        "https://api.z.ai/api/paas/v4",
        "ZAI_API_KEY",
        base_url_variables=("ZAI_BASE_URL",),
        classify=classify_zai,
        quirks={
            **_OPEN_MODELS,
            "seed": False,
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
        **_sdk_variables("TOGETHER", "/v1"),
        quirks={
            **_OPEN_MODELS,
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
        **_sdk_variables("FIREWORKS", "/v1"),
        quirks={
            **_OPEN_MODELS,
            "max_tokens_field": "max_tokens",
            "schema_in_prompt": True,
            "session_header": "x-session-affinity",
        },
    ),
    _vendor(
        "huggingface",
        _CHAT,
        "https://router.huggingface.co/v1",
        "HF_TOKEN",
        "HUGGING_FACE_HUB_TOKEN",
        quirks={**_OPEN_MODELS, "max_tokens_field": "max_tokens"},
    ),
    _local(
        "ollama",
        11434,
        "OLLAMA_API_KEY",
        {"strict_schema": False, "schema_with_tools": False},
        base_url_variables=("OLLAMA_HOST",),
        read_base_url=ollama_address,
    ),
    _local(
        "llamacpp",
        8080,
        "LLAMA_API_KEY",
        {
            "reasoning_form": "template",
            "chat_response_format": True,
            "reports_length": False,
            "native_output_schema": False,
            "schema_with_tools": False,
            "named_tool_choice": False,
        },
    ),
    _local(
        "vllm",
        8000,
        "VLLM_API_KEY",
        {"reasoning_form": "template", "schema_with_tools": False, "file_form": "openrouter"},
    ),
    _local("lmstudio", 1234, "LM_API_TOKEN", {}),
]

VENDORS = {vendor.name: vendor for vendor in _ALL}
