"""BAML's runtime, which is written in Rust, called as its generated client calls it but with no Python in between.

It gives no deltas. It calls back with the text so far, and skips updates when they come quickly.
"""

from contextlib import asynccontextmanager

import baml_py
from baml_py.logging import set_log_level

from ..jobs import ANTHROPIC, CHAT, GOOGLE, KEY, RESPONSES, Result

_PROVIDERS = {ANTHROPIC: "anthropic", CHAT: "openai", RESPONSES: "openai-responses", GOOGLE: "google-ai"}
_SOURCE = """
client<llm> Bench {
  provider "%s"
  options {
    model "%s"
    base_url "%s"
    api_key "%s"
  }
}

function Ask(question: string) -> string {
  client Bench
  prompt #"{{ _.role("user") }}{{ question }}"#
}
"""


@asynccontextmanager
async def connect(job, variant):
    set_log_level("OFF")
    source = _SOURCE % (_PROVIDERS[job.api], job.model_id, job.url, KEY)
    runtime = baml_py.BamlRuntime.from_files("bench", {"bench.baml": source}, {})
    context = runtime.create_context_manager()

    async def ask(prompt):
        updates = []
        stream = runtime.stream_function("Ask", {"question": prompt}, updates.append, context, None, None, [], {})
        text = (await stream.done(context)).cast_to(baml_py, baml_py, baml_py, False, runtime)
        return Result(text, text, [])

    yield ask
