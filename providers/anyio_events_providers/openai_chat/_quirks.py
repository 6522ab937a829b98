"""How servers and models differ from plain Chat Completions."""

from typing import Literal

from .._shared.openai.quirks import CommonQuirks

FileForm = Literal["openai", "openrouter", "mistral", "images"]


class Quirks(CommonQuirks, frozen=True, kw_only=True):
    """What ``Model.quirks`` may hold for this wire, with those of ``_shared/openai/quirks.py``."""

    #: The name of the limit on output, or None to send none. Some servers silently ignore the name they don't know.
    max_tokens_field: Literal["max_completion_tokens", "max_tokens"] | None = "max_completion_tokens"
    #: The name of the seed. Mistral: ``random_seed``.
    seed_field: str = "seed"
    #: Whether it takes a seed. False for DeepSeek and Z.ai.
    seed: bool = True
    #: Whether it takes ``stop``. False for the o-series, GPT-5 and later, and Grok's reasoning models.
    stop: bool = True
    #: Whether usage is asked for with ``stream_options``. Mistral sends it unasked.
    stream_usage: bool = True
    #: Ask for arguments to be streamed, with ``tool_stream``: Z.ai, from GLM 4.6.
    tool_stream: bool = False
    #: Mark the prompt with ``cache_control``: Claude (``anthropic/...``) through OpenRouter, which caches nothing else.
    cache_control: bool = False

    #: How reasoning is asked for. Unless ``reasoning_effort`` is off, the effort goes with the switch.
    #:
    #: - ``effort``: ``reasoning_effort`` alone. OpenAI, Groq, Cerebras, Fireworks, Ollama, newer Mistral models, and
    #:   gpt-oss on Together.
    #: - ``deepseek``: ``thinking.type``.
    #: - ``zai``: the same, and past thinking is kept. Only the newest GLM models take an effort.
    #: - ``openrouter``: ``reasoning.effort``.
    #: - ``together``: ``reasoning.enabled``.
    #: - ``template``: ``chat_template_kwargs.enable_thinking``. llama.cpp and vLLM.
    #: - ``prompt_mode``: Mistral's older Magistral models. It never has an effort.
    reasoning_form: Literal["effort", "deepseek", "zai", "openrouter", "together", "template", "prompt_mode"] = "effort"
    #: Groq's ``reasoning_format``. Qwen needs ``parsed``, or it thinks in its text; gpt-oss refuses the field.
    reasoning_format: str | None = None
    #: False where tools are refused while reasoning is on: OpenAI's GPT-5.4, 5.6 and 6 families.
    reasoning_with_tools: bool = True
    #: False where a forced tool is refused while reasoning is on (DeepSeek). Reasoning is then turned off.
    reasoning_with_forced_tool: bool = True
    #: Whether a reply that opens with ``<think>`` is thinking up to ``</think>``. If not, the tags stay in the text.
    think_tags: bool = True
    #: How the model's own past thinking goes back.
    #:
    #: - ``as_received``: in the field that it came in.
    #: - ``always``: as ``reasoning_content``, which is empty where there was none. DeepSeek, and Kimi when it thinks.
    #: - ``think_tags``: in the text, between ``<think>`` tags. GLM on Cerebras.
    #: - ``never``: for servers that refuse their own field.
    reasoning_replay: Literal["as_received", "always", "think_tags", "never"] = "as_received"

    #: Whose form files are sent in. ``openrouter`` adds video and PDFs by URL, and ``images`` takes no other files.
    file_form: FileForm = "openai"
    #: Join neighbouring messages of one role, for servers and chat templates that refuse them.
    join_roles: bool = False
    #: Mistral's order: no user message straight after a tool's, and no assistant message last.
    strict_roles: bool = False
