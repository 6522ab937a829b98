"""Anthropic's ``messages.stream``, for the jobs that read a snapshot at every delta."""

from contextlib import asynccontextmanager

from ..jobs import MAX_TOKENS, Result
from .sdk import anthropic_client

# With it, the SDK previews open strings, as we do.
_OPEN_STRINGS = "fine-grained-tool-streaming-2025-05-14"


@asynccontextmanager
async def connect(job, variant):
    async def ask(prompt):
        last = ""
        fields = {"model": job.model_id, "max_tokens": MAX_TOKENS, "messages": [{"role": "user", "content": prompt}]}
        if job.use == "arguments":
            opening = client.beta.messages.stream(**fields, betas=[_OPEN_STRINGS])
        else:
            opening = client.messages.stream(**fields)
        async with opening as stream:
            async for event in stream:
                if event.type == "text":
                    last = event.snapshot
                elif event.type == "input_json":
                    last = event.snapshot.get("content")
            blocks = (await stream.get_final_message()).content
        text = "".join(block.text for block in blocks if block.type == "text")
        return Result(last, text, [block.input for block in blocks if block.type == "tool_use"])

    async with anthropic_client(job, variant) as client:
        yield ask
